"""The calibration sets, by name."""

from collections.abc import Callable

from benchmarks.calibration import library, norms, pointwise, scans, sums
from benchmarks.calibration.entry import Entry

_WRITTEN = [*sums.ENTRIES, *norms.ENTRIES, *scans.ENTRIES, *pointwise.ENTRIES]

SETS: dict[str, Callable[[], list[Entry]]] = {
    "tuning": lambda: [entry for place, entry in enumerate(_WRITTEN) if place % 3 != 2],
    "held-out": lambda: _WRITTEN[2::3],
    "cuda": library.on_the_gpu,
    "compiled": library.compiled,
}
