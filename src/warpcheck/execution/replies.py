"""From a worker's reply to a case's outcome."""

from dataclasses import replace

import torch

from warpcheck.execution.job import Answer, Job, Reply
from warpcheck.model.result import OUT_OF_MEMORY, TOO_LARGE
from warpcheck.model.trial import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.oracle.buffers import is_buffer
from warpcheck.oracle.diagnose import poison_in
from warpcheck.oracle.exhaustion import asks_too_much
from warpcheck.oracle.expectations import Expectation
from warpcheck.oracle.following import Expected
from warpcheck.oracle.judge import judge
from warpcheck.oracle.outputs import Outputs, computable, gradient_label, is_inexact, surely_finite
from warpcheck.oracle.relations import related

TOO_SLOW = "the kernel takes too long at this size"


def outcome_of(
    reply: Reply, job: Job, reference: Expected, reach: Reach, *, slow_is_hung: bool, is_emulated: bool
) -> Outcome:
    expected = reference.main
    outcome = trouble_in(reply, reach, slow_is_hung, job.program.may_refuse)
    if outcome is None and job.program.conditions.skip_launches and _has_unwritten(reply, expected):
        # Showing that this is outside the bound would take several more runs of the reference.
        return Outcome(Status.PASSED, launches=reply.observation.launches)
    outcome = outcome or _judged(reply, job, reference)
    if is_emulated and reply.observation.unaffordable:
        # The emulator's own words hold counts of steps.
        outcome = replace(outcome, cause=outcome.cause or TOO_LARGE)
    if job.program.conditions.skip_launches and outcome.status in (
        Status.PASSED,
        Status.FAILED,
        Status.REFUSED,
    ):
        # Going wrong is what a kernel should do here. The launches count only if it does.
        launches = reply.observation.launches if outcome.status is Status.REFUSED or outcome.symptom else 0
        return Outcome(Status.PASSED, launches=launches)
    is_misshapen = outcome.symptom is not None and outcome.symptom.kind is Kind.WRONG_OUTPUT
    if is_misshapen and expected.has_empty_weight:
        # A convolution with no input channels returns no output channels either, against its own docs.
        outcome = Outcome(Status.REJECTED, "a layer of the reference has no weights")
    # On a GPU, a launch that really is unordered gives wrong values.
    if is_emulated and reply.observation.ignored_stream and outcome.status in (Status.PASSED, Status.VACUOUS):
        message = "it launches on another stream than the current one, with no wait between them"
        outcome = Outcome(Status.FAILED, symptom=Symptom(Kind.RACE, message))
    if outcome.symptom is not None and reply.store:
        outcome = replace(
            outcome, symptom=replace(outcome.symptom, lines=reply.store[:1], callers=reply.store[1:])
        )
    shapes = {label: tuple(truth.shape) for label, truth in expected.runs.truth.items()}
    if outcome.passed and (expected.has_zero_gate or _has_only_zeros(expected.runs.truth)):
        outcome = replace(outcome, is_blank=True)
    return replace(outcome, launches=reply.observation.launches, shapes=shapes)


def _has_unwritten(reply: Reply, expected: Expectation) -> bool:
    """New memory holds NaNs."""
    outputs = (out for answer in reply.answers for out in computable(answer.outputs).values())
    is_finite = all(map(surely_finite, (*expected.runs.truth.values(), *expected.runs.native().values())))
    return is_finite and any(is_inexact(out) and out.numel() and bool(out.isnan().all()) for out in outputs)


def _has_only_zeros(truth: Outputs) -> bool:
    return any(out.numel() and not out.count_nonzero() for out in truth.values())


def trouble_in(reply: Reply, reach: Reach, slow_is_hung: bool, may_refuse: bool) -> Outcome | None:
    """The outcome, where the call gave no outputs to judge."""
    seen = reply.observation
    if seen.unsupported:
        return Outcome(Status.UNSUPPORTED, seen.unsupported)
    if seen.fault is not None:
        # Only the clock costs a worker. What the emulator calls a hang is one at any size.
        if seen.fault.kind is Kind.HANG and not (seen.healthy or slow_is_hung):
            return Outcome(Status.UNAFFORDABLE, TOO_SLOW)
        return Outcome(
            Status.FAILED,
            symptom=Symptom(
                seen.fault.kind, seen.fault.message, lines=seen.fault.lines, callers=seen.fault.callers
            ),
        )
    if seen.unaffordable and not asks_too_much(reply.error or ""):
        cause = OUT_OF_MEMORY if OUT_OF_MEMORY in seen.unaffordable else ""
        return Outcome(Status.UNAFFORDABLE, seen.unaffordable, cause)
    if reply.error is not None:
        if reach is Reach.DECLARED and not may_refuse:
            return Outcome(Status.FAILED, symptom=Symptom(Kind.ERROR, reply.error))
        return Outcome(Status.REFUSED, reply.error)
    return None if reply.symptom is None else Outcome(Status.FAILED, symptom=reply.symptom)


def _judged(reply: Reply, job: Job, reference: Expected) -> Outcome:
    outcomes, seen = [], dict[int, Outputs]()
    for answer in reply.answers:
        expected = reference.judged[answer.step]
        got = _as_expected(answer.outputs, job, expected.runs.native())
        if job.casts_outputs:
            got = {label: _cast(out, expected.runs.dtypes.get(label)) for label, out in got.items()}
        if id(expected) in seen and _are_equal(seen[id(expected)], got) and not answer.aliases:
            continue
        seen[id(expected)] = got
        if list(answer.draws) != expected.runs.draws:
            return Outcome(Status.UNSUPPORTED, "the kernel draws other random numbers than the reference")
        outcomes.append(_answer_outcome(answer, got, job, expected))
    unfinished = Outcome(Status.UNAFFORDABLE, "the device could not finish the case")
    return min(
        outcomes, key=lambda each: (not each.failed_badly, not each.symptom, each.passed), default=unfinished
    )


def _answer_outcome(answer: Answer, got: Outputs, job: Job, expected: Expectation) -> Outcome:
    outcome = Outcome(Status.PASSED)
    if expected.has_reference:
        inputs = [value for value in expected.call.arguments.values() if isinstance(value, torch.Tensor)]
        outcome = judge(
            got, expected.runs, replace(expected.arithmetic, is_folded=bool(job.replication)), inputs
        )
    elif expected.arithmetic.has_usual_values:
        found = (poison_in(label, out[out.isnan()]) for label, out in got.items() if is_inexact(out))
        if symptom := next(filter(None, found), None):
            outcome = Outcome(Status.FAILED, symptom=symptom)
    if outcome.failed_badly or outcome.status is Status.REJECTED:
        return outcome
    # The kernel may leave a result in an argument that it is free to overwrite.
    for label, name in sorted(answer.aliases - expected.runs.aliases) if expected.has_reference else ():
        if name not in job.writable:
            message = f"{label} lies in the memory of `{name}`, and the reference's has memory of its own"
            return Outcome(Status.FAILED, symptom=Symptom(Kind.ALIASING, message))
    return related(got, answer.pieces, expected) if answer.pieces else outcome


def _as_expected(outputs: Outputs, job: Job, native: Outputs) -> Outputs:
    """Without what this call need not give. A kernel may keep a buffer in another shape or dtype."""
    got = {label: native[label] for label in map(gradient_label, job.optional_gradients) if label in native}
    for label, out in outputs.items():
        if not is_buffer(label):
            got[label] = out
        elif label in native:
            fits = out.numel() == native[label].numel()
            got[label] = out.reshape(native[label].shape).to(native[label].dtype) if fits else out
    return got


def _cast(out: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    return out.to(dtype) if dtype and dtype.is_floating_point == out.is_floating_point() else out


def _are_equal(one: Outputs, other: Outputs) -> bool:
    first, second = computable(one), computable(other)
    return one.keys() == other.keys() and all(
        one[label].dtype == other[label].dtype and torch.equal(first[label], second[label]) for label in one
    )
