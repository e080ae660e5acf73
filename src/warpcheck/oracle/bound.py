"""The derived bound on each element's error. docs/tolerances.md gives the reasoning.

The bound is a sum of terms that each cost further runs of the reference. Each stage adds one, so an
output inside an early stage's bound is inside the whole bound, and the later runs are saved.
"""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Protocol

import torch

from warpcheck.oracle.arithmetic import Arithmetic
from warpcheck.oracle.equal_sums import EqualSums
from warpcheck.oracle.nudge import Nudge, Thorough
from warpcheck.oracle.order import Unordered
from warpcheck.oracle.outputs import Outputs, finite, is_inexact
from warpcheck.oracle.pooling import pool
from warpcheck.oracle.precision import U32, unit_roundoff, widened
from warpcheck.oracle.rounding import Flushing, Rounding
from warpcheck.oracle.trace import Origin

_BASE_ROUNDINGS = 64
_HALF_ROUNDINGS = 8
_REFERENCE_ERRORS = 4
_FLUSHING_ERRORS, _PARTIAL_FLUSHES = 2, 3
_NUDGES = 3
_USUAL_PAIRS, _MOST_PAIRS = 6, 16
# With the usual number of pairs, a rare element's sensitivity is underestimated by more than half.
_CLOSE_RATIO = 2
# How far a sensitivity may be underestimated after one, two, and three or more pairs of nudges.
_DOUBTFUL_RATIOS = (1000, 32, 4)
_LONGEST_CHUNK, _LONGEST_SHORT_CHUNK = 256, 64
_LEAST_SHARE = 1 / 8
# Sensitivities are added up as squares, in which a smaller one underflows.
_SMALLEST_SENSITIVITY = 1e-150
# Large inputs that give an element less than this share of its size do not count as reaching it.
_LEAST_REACH = 2**-10


class Reference(Protocol):
    """One case's reference runs."""

    truth: Outputs
    dtypes: dict[str, torch.dtype]
    """Of the native outputs, whose 8-bit floats are given as float32."""

    @property
    def unordered(self) -> Unordered | None: ...

    @property
    def has_masked_rows(self) -> bool: ...

    def native(self) -> Outputs:
        """In the case's own dtypes."""

    def origins(self) -> dict[str, Origin]:
        """None of them where the run cannot be followed."""

    def has_large_inputs(self) -> bool:
        """Whether some stand far above the others, and may not blur the outputs that they do not reach.

        A wholly masked row of a softmax counts as one.
        """

    def nudged(self, nudge: Nudge, rounding: Rounding | None) -> Outputs | None:
        """As `truth`, with nudged inputs. None where the reference rejects those."""


def common_factor(error: torch.Tensor, truth: torch.Tensor) -> float:
    """The share of the truth that fits the error best."""
    truth = finite(truth)
    return float(finite((error * truth).sum() / truth.square().sum()))


class Bound:
    def __init__(self, reference: Reference, arithmetic: Arithmetic) -> None:
        self._reference = reference
        self._arithmetic = arithmetic
        self.truth = {label: out.to(widened(out)) for label, out in reference.truth.items()}
        self.reference_error: Outputs = {}
        self._sensitivity: Outputs = {}
        self._unsure: Outputs = {}
        self._selections: Outputs = {}
        self._flushing: Outputs | None = None
        """What flushed exponentials lose. It is no sample, so it is not pooled."""
        self._factors: defaultdict[str, list[float]] = defaultdict(list)
        self._apart: Outputs = {}
        """The elements that no large input reaches."""
        self._exact: set[str] = set()
        self.pairs = 0
        self.may_jump = False
        self.longest_sum = arithmetic.longest_axis
        # Finding out costs a run, which is not worth it for a short axis, or for one that is looped over.
        self._is_summed = arithmetic.longest_axis <= max(_BASE_ROUNDINGS, 2 * arithmetic.recurrence)
        self._terms = dict.fromkeys(self.truth, arithmetic.counted_terms * self._is_summed)
        # With a cycle, its tensors would stay until Python's collector next runs.
        self.stages = Bound._stages(weakref.proxy(self))
        """Yields each time that `of` has a wider bound to give."""

    @property
    def is_nudged(self) -> bool:
        return bool(self._sensitivity)

    def finish(self) -> None:
        for _ in self.stages:
            pass

    def native(self, label: str) -> torch.Tensor:
        return self._reference.native()[label]

    def hold_exact(self, labels: Iterable[str]) -> None:
        """Those that only copy, select and compare inputs get no room for rounding."""
        for label in (
            () if self._arithmetic.may_round_inputs or self._arithmetic.may_compute_copies else labels
        ):
            truth = self.truth[label]
            is_unrounded = is_inexact(truth) and torch.equal(
                finite(self.native(label).to(truth)), finite(truth)
            )
            if is_unrounded and self._reference.origins().get(label, Origin(0, False)).is_exact:
                self._exact.add(label)

    def _stages(self) -> Iterator[None]:
        yield
        rules, reference = self._arithmetic, self._reference
        for label, out in reference.native().items():
            self.reference_error[label] = self._change(label, out)
        if reference.has_large_inputs():
            self._apart = self._beyond_large_inputs()
        yield
        if not self._is_summed:
            unknown = Origin(rules.counted_terms)
            self._terms = {
                k: min(reference.origins().get(k, unknown).terms, unknown.terms) for k in self.truth
            }
            yield
        # A quarter of the bound: enough to cross any discontinuity that rounding could cross.
        size = _relative(max(self._terms.values()), rules.unit, rules.half_unit) / 4
        self._measure([self._nudge(size, seed) for seed in range(_NUDGES)], {}, _NUDGES)
        yield
        steps = min(rules.recurrence, _LONGEST_CHUNK)
        thorough = Thorough(
            unit=rules.unit,
            log_space=steps * rules.unit,
            chunk=min(steps, _LONGEST_SHORT_CHUNK) if rules.half_unit else 0,
            smallest_operand=rules.smallest_operand,
        )
        squares: Outputs = {}
        # Opposite nudges come in pairs, so that one of the two crosses a tie.
        for self.pairs in range(1, _MOST_PAIRS + 1):
            pair = [self._nudge(sign * size, _NUDGES + self.pairs, thorough) for sign in (1, -1)]
            self._measure(pair, squares, 2 * self.pairs)
            yield

    def _nudge(self, size: float, seed: int, thorough: Thorough | None = None) -> Nudge:
        return Nudge(size, seed, thorough, keeps_comparisons=not self._arithmetic.may_round_inputs)

    def _beyond_large_inputs(self) -> Outputs:
        # A zero has no size of its own to be judged by.
        apart = {label: truth != 0 for label, truth in self.truth.items() if is_inexact(truth)}
        for seed in range(2):
            outputs = (
                self._reference.nudged(Nudge(_LEAST_REACH, seed, inward=True, only_large=True), None) or {}
            )
            for label, truth in ((label, self.truth[label]) for label in apart):
                if label not in outputs or outputs[label].shape != truth.shape:
                    return {}
                apart[label] &= (outputs[label].to(truth) - truth).abs() <= _LEAST_REACH**2 * truth.abs()
        return apart

    def factor_sensitivity(self, label: str) -> float:
        """How far the whole output's common factor moves, for each unit of a nudge."""
        return float(torch.tensor(self._factors[label] or [0.0]).square().mean().sqrt())

    def is_swamped(self, label: str) -> bool:
        """Whether some elements may have any value, or jump to other places."""
        jumps = (
            self._selections.get(label, torch.zeros(())).norm()
            > _LEAST_SHARE * finite(self.truth[label]).norm()
        )
        return bool(jumps or (self._unsure[label] & self.truth[label].isfinite()).any())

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
            changes = self._moved_by(sums)
            if sums.drifted:
                drifts |= {label: torch.maximum(drifts[label], each) for label, each in changes.items()}
            if sums.drifted < 2:
                break
        return drifts

    def _derived(self, label: str, dtype: torch.dtype) -> torch.Tensor:
        rules, stored = self._arithmetic, unit_roundoff(dtype)
        unit = max(rules.unit, min(stored, U32))
        half_unit = max(rules.half_unit, stored if stored > U32 else 0)
        if label in self._exact:
            return torch.full_like(self.truth[label].real, _flushed(unit))
        # All outputs share one size of nudge, and each one's bound must cover the jumps that it crosses.
        relative = _relative(
            max(self._terms.values()) if self.may_jump else self._terms[label], unit, half_unit
        )
        bound = self.scale(label).clamp(min=_SMALLEST_SENSITIVITY) * relative + _underflow(dtype, unit)
        if label in self._selections:
            bound += self._selections[label] * (1 + relative)
        if self._flushing and label in self._flushing:
            bound += _FLUSHING_ERRORS * self._flushing[label]
        if label in self.reference_error:
            bound += _REFERENCE_ERRORS * pool(self.reference_error[label], self._apart.get(label))
        # No error exceeds a NaN, and only an infinite bound shows that the case proves nothing there.
        return bound.nan_to_num_(torch.inf, torch.inf)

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
            # A tie may move a large value anywhere, but what moves in a masked row stays within its reach.
            apart = self._apart.get(label) if self._reference.has_masked_rows else None
            for axis in range(moved.dim()):
                along = moved.amax(axis, keepdim=True)
                if apart is not None:
                    along = torch.where(apart, (moved * apart).amax(axis, keepdim=True), along)
                reach = torch.maximum(reach, along)
            self._selections[label] = reach

    def _moved_by(self, rounding: Rounding) -> Outputs:
        """How far it alone moves each output. The inputs stay as they are, so equal rows stay equal."""
        outputs = self._reference.nudged(Nudge(0, 0), rounding) or {}
        return {
            label: finite((outputs[label].to(truth) - truth).abs())
            for label, truth in self.truth.items()
            if is_inexact(truth) and label in outputs and outputs[label].shape == truth.shape
        }

    def _flushing_loss(self) -> Outputs:
        """A kernel may flush only some, and those losses may cancel when all are flushed."""
        loss: Outputs = {}
        for seed in (None, *range(_PARTIAL_FLUSHES)):
            changes = self._moved_by(Flushing(self._arithmetic.unit, seed))
            loss |= {label: torch.maximum(each, loss.get(label, each)) for label, each in changes.items()}
        return loss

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
                truth, out = self.truth[label], outputs[label]
                if self._arithmetic.half_unit and truth.is_floating_point() and out.shape == truth.shape:
                    self._factors[label].append(
                        common_factor(finite(out.to(truth) - truth), truth) / nudge.size
                    )
                if rounding is not None and rounding.may_jump:
                    self._note_selections(label, outputs[label])
            if rounding is not None:
                self.longest_sum = max(self.longest_sum, rounding.longest_sum)
                self.may_jump |= rounding.may_jump
                if rounding.underflows and self._flushing is None:
                    self._flushing = self._flushing_loss()
        for label, total in squares.items():
            # An output that is always zero may have only zeros on its lines, so pooling needs a floor.
            sensitivity = pool((total / count).sqrt(), self._apart.get(label), _LEAST_SHARE)
            self._sensitivity[label] = torch.maximum(sensitivity, self._sensitivity.get(label, sensitivity))


def _tied(out: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Where indices differ, or lie between two that swapped: the middle of three ties may never move."""
    differs = out != truth
    tied = differs.clone()
    for axis in (axis for axis, size in enumerate(truth.shape) if size > 2):
        was, now, moved = (each.movedim(axis, 0) for each in (truth, out, differs))
        tied.movedim(axis, 0)[1:-1] |= moved[2:] & (now[:-2] == was[2:]) & (now[2:] == was[:-2])
    return tied


def _relative(terms: int, unit: float, half_unit: float) -> float:
    return (_BASE_ROUNDINGS + terms / 2) * unit + _HALF_ROUNDINGS * half_unit


def _flushed(unit: float) -> float:
    """What flushing the arithmetic's own subnormals to zero loses."""
    return torch.finfo(torch.float32 if unit >= U32 else torch.float64).smallest_normal * _BASE_ROUNDINGS


def _underflow(dtype: torch.dtype, unit: float) -> float:
    """That, or a few steps of the output's subnormals."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return _flushed(unit)
    return max(_flushed(unit), 4 * torch.finfo(dtype).smallest_normal * torch.finfo(dtype).eps)
