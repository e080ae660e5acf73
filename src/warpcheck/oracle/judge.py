"""Decides whether a kernel's outputs are right."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import torch

from warpcheck.model.trial import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.arithmetic import Arithmetic
from warpcheck.oracle.bias import biased
from warpcheck.oracle.bound import Bound, Reference
from warpcheck.oracle.diagnose import diagnose, poison_in
from warpcheck.oracle.order import in_order_of
from warpcheck.oracle.outputs import (
    Outputs,
    computable,
    finite,
    in_computable_dtype,
    is_gradient,
    is_inexact,
    surely_finite,
)
from warpcheck.oracle.precision import unit_roundoff

# A kernel may write a huge number in place of a mask's infinity.
_LEAST_MASK = 1e4
_LARGEST_SHARE = 1e6
# A few values, such as zeros, may be short by chance.
_FEWEST_ROUNDED = 8


def judge(
    got: Outputs, reference: Reference, arithmetic: Arithmetic, inputs: Sequence[torch.Tensor]
) -> Outcome:
    """`inputs` are the call's tensors. The case proves nothing if returning one of them would pass."""
    if (problem := _structure_problem(got, reference)) is not None:
        return _failed(Symptom(Kind.WRONG_OUTPUT, problem))
    got = {label: out.to(reference.truth[label].device) for label, out in computable(got).items()}
    outcome, dtype = _judge_values(got, reference, arithmetic, inputs), arithmetic.promised_dtype
    if outcome.symptom is not None and reference.unordered is not None:
        got = in_order_of(reference.truth, got, reference.unordered)
        outcome = _judge_values(got, reference, arithmetic, inputs)
    if dtype is None or outcome.symptom is None or outcome.symptom.mild:
        return outcome
    if _judge_values(got, reference, arithmetic.in_dtype(dtype), inputs).failed_badly:
        return outcome
    diagnostics, name = outcome.symptom.diagnostics, str(dtype).removeprefix("torch.")
    message = (
        f"{diagnostics.output if diagnostics else 'it'} is only as accurate as in {name}, which it promises"
    )
    return _failed(replace(outcome.symptom, kind=Kind.PRECISION, message=message, mild=True))


def _judge_values(
    got: Outputs, reference: Reference, arithmetic: Arithmetic, inputs: Sequence[torch.Tensor]
) -> Outcome:
    bound = Bound(reference, arithmetic)
    errors = {label: _error(got[label], truth) for label, truth in bound.truth.items()}
    bound.hold_exact(label for label, error in errors.items() if bool(error.any()))
    allowed: Outputs = {}
    outside = list(errors)
    for _ in bound.stages:
        allowed |= {label: bound.of(label, got[label].dtype) for label in outside}
        outside = [label for label in outside if bool((errors[label] > allowed[label]).any())]
        if not outside or not bound.could_grow(max(_ratio(errors[name], allowed[name]) for name in outside)):
            break
        if bound.is_nudged and all(
            _betrays_itself(got[label], bound.truth[label], errors[label] > allowed[label], arithmetic)
            for label in outside
        ):
            break
    symptoms = []
    for label in outside:
        if _only_overflowed(got[label], bound.truth[label], errors[label] > allowed[label], reference):
            return Outcome(Status.REJECTED, "the reference overflows in this dtype")
        symptom = diagnose(label, got[label], errors[label], bound, arithmetic, [*_readable(inputs)])
        symptoms.append(replace(symptom, share=_share(bound.truth[label], errors[label], allowed[label])))
    # 8-bit floats have steps so wide that a right kernel's errors are no sample of anything.
    inside = (label for label in errors if label not in outside and reference.dtypes[label].itemsize > 1)
    symptoms += filter(None, (biased(label, got[label], bound, arithmetic) for label in inside))
    if symptoms:
        return _failed(min(symptoms, key=lambda symptom: symptom.mild))
    masks: Outputs = {}
    if not all(map(surely_finite, bound.truth.values())):
        masks = _masks(bound.truth, reference) if arithmetic.has_usual_values else {}
        if (lost := _lost_mask(got, masks) or _lost_non_finite(got, bound, reference, inputs)) is not None:
            return _failed(lost)
    proves_nothing = cache(lambda label: _proves_nothing(bound.truth[label], allowed[label], inputs))
    if not masks and all(map(proves_nothing, bound.truth)):
        return Outcome(Status.VACUOUS, "a wrong answer would have passed too", is_blank=True)
    results = (label for label in bound.truth if not is_gradient(label))
    return Outcome(Status.PASSED, is_blank=len(bound.truth) > 1 and any(map(proves_nothing, results)))


def _betrays_itself(
    got: torch.Tensor, truth: torch.Tensor, wrong: torch.Tensor, arithmetic: Arithmetic
) -> bool:
    """Whether the wrong values show their fault in their bits, which saves the reference's slowest runs."""
    if not got.is_floating_point():
        return False
    got, truth, dtype = got[wrong], truth[wrong], arithmetic.promised_dtype
    if arithmetic.has_usual_values and poison_in("", got) is not None:
        return True
    if dtype is None or unit_roundoff(dtype) <= unit_roundoff(got.dtype):
        return False
    # Where the truth fits too, as whole numbers and copies do, nothing was rounded: it may be a tie.
    rounded = got[truth.to(dtype).to(truth) != truth]
    return torch.equal(got.to(dtype).to(got), got) and len(rounded.unique()) >= _FEWEST_ROUNDED


def _failed(symptom: Symptom) -> Outcome:
    return Outcome(Status.FAILED, symptom=symptom)


def _structure_problem(got: Outputs, reference: Reference) -> str | None:
    if got.keys() != reference.truth.keys():
        return f"it returns {', '.join(got) or 'nothing'}; the reference returns {', '.join(reference.truth)}"
    for label in reference.native():
        if got[label].shape != reference.truth[label].shape:
            return f"{label} has shape {tuple(got[label].shape)}, not {tuple(reference.truth[label].shape)}"
        if got[label].dtype != reference.dtypes[label]:
            return f"{label} is {got[label].dtype}, not {reference.dtypes[label]}"
    return None


def _error(got: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    if not is_inexact(truth):
        return (got != truth).double()
    error = got.to(truth.dtype) - truth
    return (error.abs() if error.is_complex() else error.abs_()).nan_to_num_(torch.inf, torch.inf)


def _share(truth: torch.Tensor, error: torch.Tensor, allowed: torch.Tensor) -> float:
    """The largest wrong element's error, over the output's largest value."""
    if not is_inexact(truth):
        return 1.0
    largest = float(finite(truth.abs()).max())
    return min(float(error.where(error > allowed, 0).max()) / largest, _LARGEST_SHARE) if largest else 1.0


def _ratio(error: torch.Tensor, allowed: torch.Tensor) -> float:
    return float((error / allowed).nan_to_num(0, torch.inf).max())


def _only_overflowed(
    got: torch.Tensor, truth: torch.Tensor, wrong: torch.Tensor, reference: Reference
) -> bool:
    """If the reference overflows internally, a right kernel may overflow too, in other elements."""
    if bool(got[wrong].isfinite().any()):
        return False
    # So may a part of a sum, where the whole is near the end of its dtype's range.
    if got.is_floating_point() and bool((truth[wrong].abs() > torch.finfo(got.dtype).max / 2).all()):
        return True
    return any(
        bool((each.isfinite() & ~native.to(each.device).isfinite()).any())
        for each, native in zip(reference.truth.values(), reference.native().values(), strict=True)
        if each.shape == native.shape
    )


def _masks(truth: Outputs, reference: Reference) -> Outputs:
    """Where each output is -inf. With ordinary inputs that comes from a mask, not from overflow."""
    return {
        label: out.isneginf() & reference.native()[label].to(out.device).isneginf()
        for label, out in truth.items()
        if out.is_floating_point() and bool(out.isneginf().any())
    }


def _lost_mask(got: Outputs, masks: Outputs) -> Symptom | None:
    for label, mask in masks.items():
        if lost := int((mask & ~(got[label] <= -_LEAST_MASK)).sum()):
            return Symptom(Kind.MISMATCH, f"{label} lacks the reference's -inf in {lost:,} places")
    return None


def _lost_non_finite(
    got: Outputs, bound: Bound, reference: Reference, inputs: Sequence[torch.Tensor]
) -> Symptom | None:
    # Where finite inputs make the reference overflow, a kernel may well do better.
    if all(bool(given.isfinite().all()) for given in _readable(inputs)):
        return None
    for label, truth in bound.truth.items():
        native = reference.native()[label].to(truth.device)
        if lost := int((~truth.isfinite() & ~native.isfinite() & got[label].isfinite()).sum()):
            message = f"{label} is finite in {lost:,} places where the reference has NaN or Inf"
            return Symptom(Kind.NON_FINITE, message, mild=True)
    return None


def _proves_nothing(truth: torch.Tensor, allowed: torch.Tensor, inputs: Sequence[torch.Tensor]) -> bool:
    def wrongly_passes(answer: torch.Tensor) -> bool:
        error = _error(answer.to(truth.device), truth)
        return bool((error <= allowed).all()) and bool((error > 0).any())

    alike = _readable(given for given in inputs if given.shape == truth.shape)
    return wrongly_passes(truth.new_zeros(())) or any(
        wrongly_passes(each) for each in alike if is_inexact(each) and each.is_complex() == truth.is_complex()
    )


def _readable(inputs: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Only on demand, since a layer's 8-bit weights take seconds to widen."""
    return (in_computable_dtype(each) if each.is_floating_point() else each for each in inputs)
