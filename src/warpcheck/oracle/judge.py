"""Decides whether a kernel's outputs are right."""

from collections.abc import Sequence
from functools import cache

import torch

from warpcheck.model.trial import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.bound import Arithmetic, Bound, Reference
from warpcheck.oracle.diagnose import diagnose
from warpcheck.oracle.outputs import Outputs, is_gradient, is_inexact, surely_finite

# A kernel may write a huge number in place of a mask's infinity.
_LEAST_MASK = 1e4


def judge(
    got: Outputs, reference: Reference, arithmetic: Arithmetic, inputs: Sequence[torch.Tensor]
) -> Outcome:
    """`inputs` are the call's tensors. The case proves nothing if returning one of them would pass."""
    if (problem := _structure_problem(got, reference)) is not None:
        return _failed(Symptom(Kind.WRONG_OUTPUT, problem))
    bound = Bound(reference, arithmetic)
    got = {label: got[label].to(truth.device) for label, truth in bound.truth.items()}
    errors = {label: _error(out, bound.truth[label]) for label, out in got.items()}
    allowed: Outputs = {}
    outside = list(got)
    for _ in bound.stages():
        allowed |= {label: bound.of(label, got[label].dtype) for label in outside}
        outside = [label for label in outside if bool((errors[label] > allowed[label]).any())]
        if not outside or not bound.could_grow(max(_ratio(errors[name], allowed[name]) for name in outside)):
            break
    symptoms = []
    for label in outside:
        if _only_overflowed(got[label], errors[label] > allowed[label], reference):
            return Outcome(Status.REJECTED, "the reference overflows in this dtype")
        symptoms.append(diagnose(label, got[label], errors[label], bound, arithmetic, inputs))
    if symptoms:
        return _failed(min(symptoms, key=lambda symptom: symptom.mild))
    masks: Outputs = {}
    if not all(map(surely_finite, bound.truth.values())):
        masks = _masks(bound.truth, reference) if arithmetic.has_usual_values else {}
        if (symptom := _lost_mask(got, masks) or _lost_non_finite(got, bound, reference, inputs)) is not None:
            return _failed(symptom)
    proves_nothing = cache(lambda label: _proves_nothing(bound.truth[label], allowed[label], inputs))
    if not masks and all(map(proves_nothing, bound.truth)):
        return Outcome(Status.VACUOUS, "a wrong answer would have passed too", is_blank=True)
    results = (label for label in bound.truth if not is_gradient(label))
    return Outcome(Status.PASSED, is_blank=len(bound.truth) > 1 and any(map(proves_nothing, results)))


def _failed(symptom: Symptom) -> Outcome:
    return Outcome(Status.FAILED, symptom=symptom)


def _structure_problem(got: Outputs, reference: Reference) -> str | None:
    if got.keys() != reference.truth.keys():
        return f"it returns {', '.join(got) or 'nothing'}; the reference returns {', '.join(reference.truth)}"
    for label, expected in reference.native().items():
        if got[label].shape != reference.truth[label].shape:
            return f"{label} has shape {tuple(got[label].shape)}, not {tuple(reference.truth[label].shape)}"
        if got[label].dtype != expected.dtype:
            return f"{label} is {got[label].dtype}, not {expected.dtype}"
    return None


def _error(got: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    if not is_inexact(truth):
        return (got != truth).double()
    return (got.to(truth.dtype) - truth).abs().nan_to_num(torch.inf, torch.inf)


def _ratio(error: torch.Tensor, allowed: torch.Tensor) -> float:
    return float((error / allowed).nan_to_num(0, torch.inf).max())


def _only_overflowed(got: torch.Tensor, wrong: torch.Tensor, reference: Reference) -> bool:
    """If the reference overflows internally, a right kernel may overflow too, in other elements."""
    if bool(got[wrong].isfinite().any()):
        return False
    return any(
        bool((truth.isfinite() & ~native.to(truth.device).isfinite()).any())
        for truth, native in zip(reference.truth.values(), reference.native().values(), strict=True)
        if truth.shape == native.shape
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
    if all(bool(given.isfinite().all()) for given in inputs):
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

    return wrongly_passes(truth.new_zeros(())) or any(
        wrongly_passes(given) for given in inputs if _could_stand_for(given, truth)
    )


def _could_stand_for(given: torch.Tensor, out: torch.Tensor) -> bool:
    return given.shape == out.shape and given.is_complex() == out.is_complex() and is_inexact(given)
