"""The geometry of a failure's charts. Every value is an error over its bound, so above 1 is wrong."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from warpcheck.model.trial import Diagnostics

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 440, 190, 62, 426, 12, 150
LEVELS = ("within the bound", "up to 10 times", "up to 1,000 times", "beyond", "NaN or Inf")
# The oracle stores an infinite ratio as 1e30.
_LEVEL_ENDS = (1, 10, 1000, 9e29)
_LOWEST_POWER = -2
_MOST_PROFILES = 3
_WIDEST_BAR = 48
_SEQUENCE = re.compile(r"seq|time|len|token|^[tls]$", re.IGNORECASE)

Tick = tuple[float, str]


@dataclass(frozen=True, kw_only=True)
class Chart:
    caption: str
    across: str
    down: str
    paths: dict[int, str]
    """SVG path data for each of `LEVELS`."""
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    bound_y: float | None = None


def charts(error: Diagnostics | None) -> list[Chart]:
    """The map, then the profile of the sequence axis, then those of the longest other axes."""
    if error is None or not _is_drawable(error):
        return []
    axes = sorted(
        range(len(error.shape)),
        key=lambda axis: (error.shape[axis] == 1, not _SEQUENCE.search(error.axes[axis]), -error.shape[axis]),
    )
    shown = axes[:1] + [axis for axis in axes[1:_MOST_PROFILES] if error.shape[axis] > 1]
    return [_map(error), *(_profile(error, axis) for axis in shown)]


def _is_drawable(error: Diagnostics) -> bool:
    """A scalar has no axes, and a saved failure may have been edited."""
    rank = len(error.shape)
    has_map = len(error.map_axes) == 2 and all(axis in range(rank) for axis in error.map_axes)
    return (
        0 < rank == len(error.axes) == len(error.profiles)
        and all((*error.shape, *error.profiles, *error.map))
        and (has_map or not error.map)
    )


def _level(ratio: float) -> int:
    return len(_LEVEL_ENDS) if math.isnan(ratio) else bisect_left(_LEVEL_ENDS, ratio)


def _box(x: float, y: float, width: float, height: float) -> str:
    """Edges are rounded, not sizes, so that no hairline opens between neighbours."""
    return f"M{x:.1f} {y:.1f}H{x + width:.1f}V{y + height:.1f}H{x:.1f}z"


def _index_ticks(size: int, start: float, end: float) -> list[Tick]:
    """At multiples of a power of two, which is where tiles end."""
    step = 2 ** max(0, math.ceil(math.log2(size / 5)))
    return [(round(start + (end - start) * (i + 0.5) / size, 1), f"{i:,}") for i in range(0, size, step)]


def _map(error: Diagnostics) -> Chart:
    cells: Sequence[Sequence[float]] = error.map or error.profiles[:1]
    down, across = error.map_axes if error.map else (None, 0)
    if down is not None and error.shape[down] > error.shape[across]:
        cells, down, across = list(zip(*cells, strict=False)), across, down
    if down is not None and error.shape[down] == 1:
        # With a single row, the profile has the same data at a higher resolution.
        cells = [error.profiles[across]]
    paths: dict[int, str] = defaultdict(str)
    height = (BOTTOM - TOP) / len(cells)
    for place, row in enumerate(cells):
        x, width = float(LEFT), (RIGHT - LEFT) / len(row)
        for level, run in groupby(map(_level, row)):
            length = width * len(list(run))
            paths[level] += _box(x, TOP + place * height, length, height)
            x += length
    names = [error.axes[axis] for axis in (across, down) if axis is not None]
    return Chart(
        caption=f"Where {error.output} is wrong, by {' and '.join(names)}",
        across=error.axes[across],
        down="" if down is None else error.axes[down],
        paths=paths,
        x_ticks=_index_ticks(error.shape[across], LEFT, RIGHT),
        y_ticks=[] if down is None else _index_ticks(error.shape[down], TOP, BOTTOM),
    )


def _profile(error: Diagnostics, axis: int) -> Chart:
    ratios = error.profiles[axis]
    finite = [ratio for ratio in ratios if _level(ratio) < len(_LEVEL_ENDS)]
    highest = max(2, math.ceil(math.log10(max([*finite, 1]))))

    def y_of(power: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (power - _LOWEST_POWER) / (highest - _LOWEST_POWER), 1)

    paths: dict[int, str] = defaultdict(str)
    width = (RIGHT - LEFT) / len(ratios)
    gap = max(width / 6, width - _WIDEST_BAR) if width > 6 else 0
    for place, ratio in enumerate(ratios):
        power = math.log10(max(ratio, 10**_LOWEST_POWER)) if ratio < _LEVEL_ENDS[-1] else highest
        top = min(y_of(power), BOTTOM - 1)
        paths[_level(ratio)] += _box(LEFT + place * width + gap / 2, top, width - gap, BOTTOM - top)
    step = math.ceil((highest - _LOWEST_POWER) / 5)
    powers = [power for power in range(_LOWEST_POWER, highest + 1) if power % step == 0]
    return Chart(
        caption=f"Largest error along {error.axes[axis]}",
        across=error.axes[axis],
        down="error / bound",
        paths=paths,
        x_ticks=_index_ticks(error.shape[axis], LEFT, RIGHT),
        y_ticks=[(y_of(power), f"{10**power:,g}" if power < 4 else f"1e{power}") for power in powers],
        bound_y=y_of(0),
    )
