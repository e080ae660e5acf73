"""The derived bound on each element's error. docs/tolerances.md gives the reasoning.

The bound is a sum of terms that each cost further runs of the reference. Each stage adds one, so an
output inside an early stage's bound is inside the whole bound, and the later runs are saved.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch

from warpcheck.oracle.equal_sums import EqualSums
from warpcheck.oracle.nudge import Nudge, Thorough
from warpcheck.oracle.outputs import Outputs, finite, is_inexact
from warpcheck.oracle.precision import U32, unit_roundoff, widened
from warpcheck.oracle.rounding import Rounding

LONGEST_COUNTED_SUM = 16_384
_BASE_ROUNDINGS = 64
_HALF_ROUNDINGS = 8
_REFERENCE_ERRORS = 4
_NUDGES = 3
_USUAL_PAIRS, _MOST_PAIRS = 6, 16
# With the usual number of pairs, a rare element's sensitivity is underestimated by more than half.
_CLOSE_RATIO = 2
# How far a sensitivity may be underestimated after one, two, and three or more pairs of nudges.
_DOUBTFUL_RATIOS = (1000, 32, 4)
_LONGEST_CHUNK = 256
_LEAST_SHARE = 1 / 8


class Reference(Protocol):
    """One case's reference runs."""

    truth: Outputs

    def native(self) -> Outputs:
        """In the case's own dtypes."""

    def nudged(self, nudge: Nudge, rounding: Rounding | None) -> Outputs | None:
        """As `truth`, with nudged inputs. None where the reference rejects those."""


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """What a right kernel's rounding may be like in one case."""

    unit: float
    """The roundoff of its sums."""
    half_unit: float
    """The roundoff of its 16-bit or TF32 values, or 0."""
    longest_axis: int
    recurrence: int = 0
    """The steps of the reference's loop over an axis, or 0."""
    smallest_operand: float = 0
    """float16's smallest normal number, where the kernel may use float16."""
    has_usual_values: bool = True
    tolerance: tuple[float, float] | None = None
    """A target's own rtol and atol."""
    is_declared: bool = True
    """Whether the space promises these inputs. If not, the target's tolerance can only widen the bound."""

    @property
    def counted_terms(self) -> int:
        return min(self.longest_axis, LONGEST_COUNTED_SUM)

    @property
    def roundings(self) -> float:
        return _BASE_ROUNDINGS + self.counted_terms / 2


def pool(values: torch.Tensor) -> torch.Tensor:
    """Raise each element to the largest RMS among the rows, columns and other lines that contain it."""
    if not values.numel():
        return values
    pooled = squares = values.square()
    for axis, size in enumerate(values.shape):
        if size > 1:
            pooled = torch.maximum(pooled, squares.mean(axis, keepdim=True))
    return pooled.sqrt()


class Bound:
    def __init__(self, reference: Reference, arithmetic: Arithmetic) -> None:
        self._reference = reference
        self._arithmetic = arithmetic
        self.truth = {label: out.to(widened(out)) for label, out in reference.truth.items()}
        self.reference_error: Outputs = {}
        self._sensitivity: Outputs = {}
        self._unsure: Outputs = {}
        self._selections: Outputs = {}
        self.pairs = 0
        self.may_jump = False
        self.longest_sum = arithmetic.longest_axis

    def stages(self) -> Iterator[None]:
        """Yields each time that `of` has a wider bound to give."""
        yield
        for label, out in self._reference.native().items():
            self.reference_error[label] = self._change(label, out)
        yield
        rules = self._arithmetic
        # A quarter of the bound: enough to cross any discontinuity that rounding could cross.
        size = (rules.roundings * rules.unit + _HALF_ROUNDINGS * rules.half_unit) / 4
        self._measure([Nudge(size, seed) for seed in range(_NUDGES)], {}, _NUDGES)
        yield
        steps = min(rules.recurrence, _LONGEST_CHUNK)
        thorough = Thorough(
            unit=rules.unit, log_space=steps * rules.unit, smallest_operand=rules.smallest_operand
        )
        squares: Outputs = {}
        # Opposite nudges come in pairs, so that one of the two crosses a tie.
        for self.pairs in range(1, _MOST_PAIRS + 1):
            pair = [Nudge(sign * size, _NUDGES + self.pairs, thorough) for sign in (1, -1)]
            self._measure(pair, squares, 2 * self.pairs)
            yield

    def could_grow(self, times: float) -> bool:
        """Whether the remaining stages have any real chance of widening the bound so much."""
        if self.pairs >= _USUAL_PAIRS:
            # A wrong integer has no size of error to go by: any further nudge may reveal that it is a tie.
            has_integers = not all(map(is_inexact, self.truth.values()))
            return times < _CLOSE_RATIO or (has_integers and times == torch.inf)
        # A long recurrence is slow to run, but each of its steps is a sample, so one pair is enough.
        samples = 3 if self._arithmetic.recurrence >= _LONGEST_CHUNK else min(self.pairs, 3)
        # A float64 nudge is so small that rounding may have erased it in every run so far.
        may_be_lost = self._arithmetic.unit < U32 and self._arithmetic.recurrence < _LONGEST_CHUNK
        return self.may_jump or self.pairs == 0 or may_be_lost or times < _DOUBTFUL_RATIOS[samples - 1]

    def scale(self, label: str) -> torch.Tensor:
        magnitude = finite(self.truth[label].abs())
        return magnitude + self._sensitivity[label] if label in self._sensitivity else magnitude

    def of(self, label: str, dtype: torch.dtype) -> torch.Tensor:
        """The bound of each element. It is infinite where any value must be accepted."""
        truth, rules = self.truth[label], self._arithmetic
        if not is_inexact(truth):
            bound = torch.zeros(truth.shape, dtype=torch.float64, device=truth.device)
        elif rules.tolerance is None:
            bound = self._derived(label, dtype)
        else:
            rtol, atol = rules.tolerance
            # Being that close to the reference's own result is enough too, as with `allclose`.
            bound = atol + rtol * finite(truth.abs()) + self.reference_error.get(label, 0)
            bound = bound if rules.is_declared else torch.maximum(bound, self._derived(label, dtype))
        if is_inexact(truth) and (dtype.is_floating_point or dtype.is_complex):
            # Within the bound of overflowing, either outcome is right.
            bound = bound.masked_fill(truth.abs() + bound > torch.finfo(dtype).max, torch.inf)
        return bound.masked_fill(self._unsure[label], torch.inf) if label in self._unsure else bound

    @cached_property
    def equal_rows_drift(self) -> Outputs:
        """The error if sums of equal rows all round the same way. It can exceed 1%, so the bound omits it."""
        rules = self._arithmetic
        drifts = {label: torch.zeros_like(out.real) for label, out in self.truth.items() if is_inexact(out)}
        # The errors of two sums may cancel or add up, so try both relative signs.
        for turn in (1, -1):
            sums = EqualSums(rules.unit, rules.counted_terms, turn)
            # The inputs stay as they are, since nudged rows are no longer equal.
            outputs = self._reference.nudged(Nudge(0, 0), sums) or {}
            for label in drifts.keys() & outputs.keys() if sums.drifted else ():
                if (out := outputs[label]).shape == (truth := self.truth[label]).shape:
                    drifts[label] = torch.maximum(drifts[label], finite((out.to(truth) - truth).abs()))
            if sums.drifted < 2:
                break
        return drifts

    def _derived(self, label: str, dtype: torch.dtype) -> torch.Tensor:
        rules, stored = self._arithmetic, unit_roundoff(dtype)
        unit = max(rules.unit, min(stored, U32))
        half_unit = max(rules.half_unit, stored if stored > U32 else 0)
        relative = rules.roundings * unit + _HALF_ROUNDINGS * half_unit
        bound = self.scale(label) * relative + _underflow(dtype, unit)
        if label in self._selections:
            bound += self._selections[label] * (1 + relative)
        if label in self.reference_error:
            bound += _REFERENCE_ERRORS * pool(self.reference_error[label])
        return bound

    def _change(self, label: str, out: torch.Tensor, *, is_modelled: bool = False) -> torch.Tensor:
        """How far `out` is from the truth. Where that cannot be measured, the element becomes unsure.

        A NaN that comes only from our simulated rounding does not excuse the kernel.
        """
        truth = self.truth[label]
        if out.shape != truth.shape:
            change = torch.full(truth.shape, torch.inf, dtype=torch.float64, device=truth.device)
        elif is_inexact(truth):
            change = (out.to(truth.device, truth.dtype) - truth).abs()
            change = finite(change) if is_modelled else change
        else:
            change = torch.where(_tied(out.to(truth.device), truth), torch.inf, 0).double()
        unsure = ~change.isfinite()
        self._unsure[label] = self._unsure[label] | unsure if label in self._unsure else unsure
        return finite(change)

    def _note_selections(self, label: str, out: torch.Tensor) -> None:
        """A tie can move a value, as in max-pooling. Allow for it anywhere along that value's axes."""
        truth = self.truth[label]
        if out.shape == truth.shape and out.numel() and is_inexact(truth):
            # The value left behind may be a nudged zero, so test for small and not for zero.
            moved = finite(truth.abs()) * (out.to(truth.device).abs() < truth.abs() * _LEAST_SHARE)
            reach = self._selections.get(label, moved)
            for axis in range(moved.dim()):
                reach = torch.maximum(reach, moved.amax(axis, keepdim=True))
            self._selections[label] = reach

    def _measure(self, nudges: list[Nudge], squares: Outputs, count: int) -> None:
        """Adds to `squares`, which then hold the changes from `count` nudges."""
        for nudge in nudges:
            rounding = None if nudge.thorough is None else Rounding(nudge)
            outputs = (
                self._reference.nudged(nudge, rounding)
                or self._reference.nudged(nudge.turned_inward(), None)
                or {}
            )
            for label in self.truth.keys() & outputs.keys():
                change = self._change(label, outputs[label], is_modelled=rounding is not None) / nudge.size
                squares[label] = squares.get(label, 0) + change.square()
                if rounding is not None and rounding.may_jump:
                    self._note_selections(label, outputs[label])
            if rounding is not None:
                self.longest_sum = max(self.longest_sum, rounding.longest_sum)
                self.may_jump |= rounding.may_jump
        for label, total in squares.items():
            # An output that is always zero may have only zeros on its lines, so pooling needs a floor.
            sensitivity = pool((total / count).sqrt()).clamp(min=(total.mean() / count).sqrt() * _LEAST_SHARE)
            self._sensitivity[label] = torch.maximum(sensitivity, self._sensitivity.get(label, sensitivity))


def _tied(out: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Where indices differ, or lie between two that swapped: the middle of three ties may never move."""
    differs = out != truth
    tied = differs.clone()
    for axis in (axis for axis, size in enumerate(truth.shape) if size > 2):
        was, now, moved = (each.movedim(axis, 0) for each in (truth, out, differs))
        tied.movedim(axis, 0)[1:-1] |= moved[2:] & (now[:-2] == was[2:]) & (now[2:] == was[:-2])
    return tied


def _underflow(dtype: torch.dtype, unit: float) -> float:
    """A few steps of the output's subnormals, or what flushing the arithmetic's own to zero loses."""
    flushed = torch.finfo(torch.float32 if unit >= U32 else torch.float64).smallest_normal * _BASE_ROUNDINGS
    if not (dtype.is_floating_point or dtype.is_complex):
        return flushed
    return max(flushed, 4 * torch.finfo(dtype).smallest_normal * torch.finfo(dtype).eps)
