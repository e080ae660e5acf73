"""Where and by how much an output is wrong, as data. `reporting` puts it into words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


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

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Diagnostics:
        # JSON has no NaN or Inf, so those are stored as strings, which float() reads.
        parsed: dict[str, Any] = {
            **{name: tuple(data[name]) for name in ("shape", "axes", "first", "worst", "map_axes")},
            **{name: float(data[name]) for name in ("got", "expected", "bound", "ratio")},
            **{name: tuple(tuple(map(float, row)) for row in data[name]) for name in ("profiles", "map")},
        }
        error = None if data["reference_error"] is None else float(data["reference_error"])
        return cls(output=str(data["output"]), wrong=int(data["wrong"]), reference_error=error, **parsed)
