"""The derived bound on each element's error. docs/tolerances.md gives the reasoning.

The bound is a sum of terms that each cost further runs of the reference. Each stage adds one, so an
output inside an early stage's bound is inside the whole bound, and the later runs are saved.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch

from warpcheck.oracle.nudge import Nudge
from warpcheck.oracle.outputs import Outputs, is_inexact
from warpcheck.oracle.precision import U32, unit_roundoff, widened

LONGEST_COUNTED_SUM = 16_384
_BASE_ROUNDINGS = 64
_HALF_ROUNDINGS = 8
_REFERENCE_ERRORS = 4
_NUDGES = 3
_NUDGE_IN_ROUNDINGS = 16


class Reference(Protocol):
    """One case's reference runs."""

    truth: Outputs

    def native(self) -> Outputs:
        """In the case's own dtypes."""

    def nudged(self, nudge: Nudge) -> Outputs | None:
        """As `truth`, with nudged inputs. None where the reference rejects those."""


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """What a right kernel's rounding may be like in one case."""

    unit: float
    """The roundoff of its sums."""
    half_unit: float
    """The roundoff of its 16-bit or TF32 values, or 0."""
    longest_axis: int
    longest_sum: int
    tolerance: tuple[float, float] | None = None
    """A target's own rtol and atol."""


def pool(values: torch.Tensor) -> torch.Tensor:
    """Raise each element to the RMS of the noisiest axis-line through it."""
    if not values.numel():
        return values
    pooled = squares = values.square()
    for axis, size in enumerate(values.shape):
        if size > 1:
            pooled = torch.maximum(pooled, squares.mean(axis, keepdim=True))
    return pooled.sqrt()


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0, 0, 0)


class Bound:
    def __init__(self, reference: Reference, arithmetic: Arithmetic) -> None:
        self._reference = reference
        self._arithmetic = arithmetic
        self.truth = {label: out.to(widened(out)) for label, out in reference.truth.items()}
        self.reference_error: Outputs = {}
        self._sensitivity: Outputs = {}
        self._unsure: Outputs = {}

    def stages(self) -> Iterator[None]:
        """Yields each time that `of` has a wider bound to give."""
        yield
        for label, out in self._reference.native().items():
            self.reference_error[label] = self._change(label, out)
        yield
        half_unit = self._arithmetic.half_unit
        # Large enough to cross any tie or jump that rounding could cross.
        size = half_unit or _NUDGE_IN_ROUNDINGS * self._arithmetic.unit
        self._measure([Nudge(size, seed) for seed in range(_NUDGES)])
        yield
        # Opposite nudges come in pairs, so that one of the two crosses a tie.
        self._measure([Nudge(sign * size, seed, thorough=True) for seed in (3, 5) for sign in (1, -1)])
        yield

    def scale(self, label: str) -> torch.Tensor:
        magnitude = _finite(self.truth[label].abs())
        return magnitude + self._sensitivity[label] if label in self._sensitivity else magnitude

    def of(self, label: str, dtype: torch.dtype) -> torch.Tensor:
        """Infinite for elements that no answer can be held to."""
        truth, rules = self.truth[label], self._arithmetic
        if not is_inexact(truth):
            bound = torch.zeros(truth.shape, dtype=torch.float64, device=truth.device)
        elif rules.tolerance is not None:
            bound = rules.tolerance[1] + rules.tolerance[0] * _finite(truth.abs())
        else:
            stored = unit_roundoff(dtype)
            unit = max(rules.unit, min(stored, U32))
            half_unit = max(rules.half_unit, stored if stored > U32 else 0)
            roundings = _BASE_ROUNDINGS + min(rules.longest_axis, LONGEST_COUNTED_SUM) / 2
            bound = self.scale(label) * (roundings * unit + _HALF_ROUNDINGS * half_unit) + _underflow(
                dtype, unit
            )
            if label in self.reference_error:
                bound += _REFERENCE_ERRORS * pool(self.reference_error[label])
        if is_inexact(truth) and (dtype.is_floating_point or dtype.is_complex):
            # Within the bound of overflowing, either outcome is right.
            bound = bound.masked_fill(truth.abs() + bound > torch.finfo(dtype).max, torch.inf)
        return bound.masked_fill(self._unsure[label], torch.inf) if label in self._unsure else bound

    def _change(self, label: str, out: torch.Tensor) -> torch.Tensor:
        """How far `out` is from the truth. Where that cannot be measured, the element becomes unsure."""
        truth = self.truth[label]
        if out.shape != truth.shape:
            change = torch.full(truth.shape, torch.inf, dtype=torch.float64, device=truth.device)
        elif is_inexact(truth):
            change = (out.to(truth.device, truth.dtype) - truth).abs()
        else:
            change = torch.where(out.to(truth.device) == truth, 0, torch.inf).double()
        unsure = ~change.isfinite()
        self._unsure[label] = self._unsure[label] | unsure if label in self._unsure else unsure
        return _finite(change)

    def _measure(self, nudges: list[Nudge]) -> None:
        squares: Outputs = {}
        for nudge in nudges:
            outputs = self._reference.nudged(nudge) or self._reference.nudged(nudge.inward()) or {}
            for label in self.truth.keys() & outputs.keys():
                change = self._change(label, outputs[label]) / nudge.size
                squares[label] = squares.get(label, 0) + change.square()
        for label, total in squares.items():
            sensitivity = pool((total / len(nudges)).sqrt())
            self._sensitivity[label] = torch.maximum(sensitivity, self._sensitivity.get(label, sensitivity))


def _underflow(dtype: torch.dtype, unit: float) -> float:
    """A few steps of the output's subnormals, or what flushing the arithmetic's own to zero loses."""
    flushed = torch.finfo(torch.float32 if unit >= U32 else torch.float64).smallest_normal * _BASE_ROUNDINGS
    if not (dtype.is_floating_point or dtype.is_complex):
        return flushed
    return max(flushed, 4 * torch.finfo(dtype).smallest_normal * torch.finfo(dtype).eps)
