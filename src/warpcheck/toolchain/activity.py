"""Reports when this process is compiling, so that compile time never counts towards a hang."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[bool], None]] = []
_lock = threading.RLock()
_depth = 0


def on_compiling(listener: Callable[[bool], None]) -> None:
    """Call `listener(True)` when this process starts to compile or to wait for a build, then `False`."""
    _listeners.append(listener)


@contextmanager
def compiling() -> Iterator[None]:
    """Mark a stretch of compiling. Stretches that nest or overlap are reported as one."""
    _move(+1)
    try:
        yield
    finally:
        _move(-1)


def _move(step: int) -> None:
    global _depth
    with _lock:
        was_busy = _depth > 0
        _depth += step
        if was_busy != (_depth > 0):
            for listener in _listeners:
                listener(_depth > 0)
