"""Reports when this process is compiling, so that compile time never counts towards a hang."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[bool], None]] = []
_lock = threading.RLock()
_depth = 0
_is_build = True


def on_compiling(listener: Callable[[bool], None]) -> None:
    """Call `listener(True)` when this process starts to compile or to wait for a build, then `False`."""
    _listeners.append(listener)


def forget_listeners() -> None:
    """For a forked child, which has lost the channels that its parent's listeners write to."""
    _listeners.clear()


@contextmanager
def compiling(*, is_build: bool = True) -> Iterator[None]:
    """Mark a stretch of compiling. Stretches that nest or overlap are reported as one.

    A build is made once for a source. Other compiling, as Triton's, comes again with new sizes.
    """
    global _is_build
    with _lock:
        _is_build = _is_build if _depth else is_build
        _move(+1)
    try:
        yield
    finally:
        _move(-1)


def is_building() -> bool:
    """Whether the latest stretch is a build."""
    return _is_build


def _move(step: int) -> None:
    global _depth
    with _lock:
        was_busy = _depth > 0
        _depth += step
        if was_busy != (_depth > 0):
            for listener in _listeners:
                listener(_depth > 0)
