"""Our `popcorn_pri`, the global with which PopcornBench's files jitter their sizes.

The original draws a new size on each call. Ours returns the size that it is given, so that calls with the
same constant agree. It also tells inference which sizes the original could have drawn.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

Listener = Callable[[int, Callable[[int], range]], int]
"""Given a call's centre, and the values that the call draws around any centre, gives the call's result."""

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def jitter_int(
    default: int, *, min_ratio: float = 0.85, max_ratio: float = 1.15, minimum: int = 1, align: int = 1
) -> int:
    step = max(1, int(align))

    def drawn_around(centre: int) -> range:
        low = max(int(minimum), int(centre * min_ratio))
        high = max(low, int(centre * max_ratio))
        return range(max(step, low // step * step), max(step, high // step * step) + 1, step)

    listen = listener.get()
    return default if listen is None else listen(default, drawn_around)


def trial_dim(
    center: int,
    name: str = "",
    *,
    min_ratio: float | None = None,
    max_ratio: float | None = None,
    minimum: int = 1,
    align: int = 1,
    **_: Any,
) -> int:
    """Declares the range of the `wide` mode, which includes the narrow one. Nearby sizes cover the rest."""
    low, high = min(0.8, min_ratio or 1), max(1.2, max_ratio or 1)
    return jitter_int(center, min_ratio=low, max_ratio=high, minimum=minimum, align=align)


def sample_input_mode(**_: Any) -> str:
    return "wide"


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"warpcheck has no `popcorn_pri.{name}`, only jitter_int, trial_dim and sample_input_mode; "
        "define that helper in the file"
    )
