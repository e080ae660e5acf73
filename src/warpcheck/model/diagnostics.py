"""Where and by how much an output is wrong, as data. `report` puts it into words."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Diagnostics:
    output: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    wrong: int
    first: tuple[int, ...]
    worst: tuple[int, ...]
    got: float
    expected: float
    bound: float
    ratio: float
    """The worst error over its bound."""
    reference_error: float | None
    """How far the reference, run in the case's dtype, is from the truth at the worst element."""
    profiles: tuple[tuple[float, ...], ...] = ()
    """For each axis, the largest error over bound in each of a few equal stretches of it."""
    map_axes: tuple[int, ...] = ()
    map: tuple[tuple[float, ...], ...] = ()
    """The same over the two longest axes."""
