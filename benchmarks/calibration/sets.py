"""The calibration sets, by name."""

from collections.abc import Callable

from benchmarks.calibration import library, norms, pointwise, scans, sums
from benchmarks.calibration.entry import Entry
from benchmarks.calibration.sixteen_bit import fla, liger, pytorch

_WRITTEN = [*sums.ENTRIES, *norms.ENTRIES, *scans.ENTRIES, *pointwise.ENTRIES]
# One that has led to a change in the bound is no longer held out.
_TUNED_ON = (
    "cross-entropy/online", "fused-attention/flash", "batch-norm/atomic", "selective-scan/log_space",
    "max-pool/shared_gradient", "quantize/reciprocal",
)  # fmt: skip
_HELD_OUT = [entry for entry in _WRITTEN[2::3] if entry.name not in _TUNED_ON] + norms.HELD_OUT
# Those that take longest come first, so that a run's jobs end together.
_RELEASED = [*fla.ENTRIES, *pytorch.ENTRIES, *liger.ENTRIES]
_RELEASED_HELD_OUT = [entry for entry in _RELEASED[2::3] if entry.name not in _TUNED_ON]

SETS: dict[str, Callable[[], list[Entry]]] = {
    "tuning": lambda: [entry for entry in _WRITTEN if entry not in _HELD_OUT] + norms.TUNING,
    "held-out": lambda: _HELD_OUT,
    "cuda": library.on_the_gpu,
    "compiled": library.compiled,
    "16-bit": lambda: [entry for entry in _RELEASED if entry not in _RELEASED_HELD_OUT],
    "16-bit-held-out": lambda: _RELEASED_HELD_OUT,
}
NEED_A_GPU = frozenset({"cuda", "compiled", "16-bit", "16-bit-held-out"})
