"""Runs a case that is too large for the emulator: all its host code, and a sample of its blocks."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from warpcheck.execution.comparison import Comparison
from warpcheck.execution.job import UNREPEATED, Job, Repeated, Replication, Reply
from warpcheck.execution.log import Log
from warpcheck.execution.replicator import Replicator
from warpcheck.execution.replies import trouble_in
from warpcheck.execution.sending import sendable
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.inputs.drawing import USUAL
from warpcheck.inputs.families import repeats_with_noise
from warpcheck.inputs.layouts import CONTIGUOUS
from warpcheck.inputs.reach import elements, reach_of
from warpcheck.inputs.tensors import Call, layout_of, make_arguments
from warpcheck.model.budget import NOMINAL_PATTERN, NOMINAL_WHOLE, Budget
from warpcheck.model.case import INITIAL, Case
from warpcheck.model.formulas import names_in
from warpcheck.model.observation import Sample
from warpcheck.model.probes.registry import program_of
from warpcheck.model.result import TOO_LARGE
from warpcheck.model.space import Rules
from warpcheck.model.trial import Outcome, Status, Symptom, Trial
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.following import Expected, calls_of, follow
from warpcheck.oracle.glance import plainly_agree
from warpcheck.oracle.outputs import in_computable_dtype
from warpcheck.oracle.reference import Weights
from warpcheck.oracle.watch import TooCostly

_EFFORT = 2
# Whole pages in any dtype, so that the worker can map one copy many times; and no power of two.
_PERIOD = 257 * 4096
_MOST_MADE_IN_FULL = 2**28
_NEEDS_RESULT = "its host code needs a result of more work than the emulator can afford"

Plan = tuple[Case, Replication]
"""The case that the reference runs, and how it stands for the sampled one."""


def can_sample(rules: Rules, case: Case) -> bool:
    is_plain = not (case.grads or case.probe or case.layouts) and case.weights == INITIAL
    return is_plain and reach_of(rules, case) is not Reach.EXTREME


def sampled_call(rules: Rules, case: Case, planned: Plan | None = None) -> Call:
    """Its large tensors repeat a pattern. Raises `TooCostly` where too much would have to be made in full."""
    known = rules.known(case.dims, case.choices)
    shapes = {name: rules.shape(name, known) for name in rules.tensors}
    if planned is not None:
        made, axes = make_arguments(rules, planned[0]), planned[1].axes
    else:
        transforms = [part.transform for part in rules.tensors.values() if part.transform]
        needed = {name for transform in transforms for name in names_in(transform, 1)}
        needed |= {part.values.lengths[0] for part in rules.tensors.values() if part.values.lengths}
        axes = {
            name: 0
            for name, part in rules.tensors.items()
            if math.prod(shapes[name]) > _PERIOD
            and not (part.transform or name in needed)
            and layout_of(rules, case, name) == CONTIGUOUS
            and repeats_with_noise(case.values.get(name, USUAL), part.values)
        }
        if sum(math.prod(shapes[name]) for name in shapes.keys() - axes.keys()) > _MOST_MADE_IN_FULL:
            raise TooCostly
        short = copy.copy(rules)
        short.tensors = rules.tensors | {
            name: replace(rules.tensors[name], shape=(str(_PERIOD),)) for name in axes
        }
        made = make_arguments(short, case)
    arguments: dict[str, Any] = {
        name: Repeated(value, axes[name], shapes[name]) if name in axes and value is not None else value
        for name, value in made.items()
    }
    layouts = {name: layout_of(rules, case, name) for name in rules.tensors}
    return Call(
        case=case,
        init=rules.init_arguments(case),
        arguments=arguments,
        layouts=layouts,
        signature=rules.signature,
    )


class Sampler:
    def __init__(
        self,
        log: Log,
        expectations: Expectations,
        pool: WorkerPool,
        comparison: Comparison,
        replicator: Replicator,
    ) -> None:
        self._log, self._rules, self._expectations = log, log.rules, expectations
        self._pool, self._comparison, self._replicator = pool, comparison, replicator

    def run(self, case: Case, budget: Budget) -> Trial:
        is_nominal = case.dims == self._rules.nominal
        roomy = budget.at_least(NOMINAL_PATTERN) if is_nominal else budget
        planned = self._plan(case, budget) or self._plan(case, roomy)
        trial = self._run(case, budget, planned, roomy) if planned else None
        if trial is None:
            whole = budget.at_least(NOMINAL_WHOLE) if is_nominal else budget
            is_comparable = (
                self._expectations.target.has_reference and not self._expectations.draws_random_numbers
            )
            fits = is_comparable and elements(self._rules, case) <= whole.inputs
            trial = self._run(case, budget, (case, UNREPEATED) if fits else None, whole)
        assert trial is not None
        return trial

    def run_host_code(self, case: Case, most_launches: int) -> Reply:
        """With no block of any launch. Raises `TooCostly`."""
        job = self._job(case, self._log.large, None, effort=0)
        return self._ask(replace(job, most_launches=most_launches), self._log.large)

    def _run(self, case: Case, budget: Budget, planned: Plan | None, for_reference: Budget) -> Trial | None:
        """None where the kernel seems wrong, but the reference turns out not to repeat the pattern."""
        try:
            job = self._job(case, budget, planned, _EFFORT)
        except (TooCostly, MemoryError):
            return Trial(
                Status.UNAFFORDABLE, "its inputs are too large to make", TOO_LARGE, case=case, budget=budget
            )
        reply = self._ask(job, budget)
        sample = reply.observation.sample or Sample()
        if sample.stopped_early:
            outcome: Outcome | None = Outcome(Status.UNAFFORDABLE, _NEEDS_RESULT)
        else:
            outcome = trouble_in(reply, reach_of(self._rules, case), slow_is_hung=False, may_refuse=False)
        # Host code that did not reach its end may have been about to launch.
        launches = reply.observation.launches or (None if outcome else 0)
        has_compared = False
        if planned is not None and outcome is None and _knows_any(reply):
            outcome = self._compared(case, planned, for_reference, job, reply)
            has_compared = outcome is not None
        if planned is not None and planned[1].axes and outcome is not None and outcome.symptom is not None:
            relies_on_pattern = has_compared or outcome.kind is Kind.WRONG_OUTPUT
            if relies_on_pattern and not self._replicator.holds(case, *planned, budget, self._small):
                return None
        outcome = outcome or Outcome(Status.PASSED)
        cost = replace(budget, inputs=elements(self._rules, case))
        return Trial(
            outcome.status,
            outcome.reason,
            outcome.cause or TOO_LARGE * (outcome.status is Status.UNAFFORDABLE),
            outcome.symptom and _located(outcome.symptom, planned),
            launches,
            trace=reply.trace,
            case=case,
            budget=budget,
            cost=cost,
            seconds=reply.seconds,
            traits=reply.traits,
            sample=_in_words(sample, has_compared) if outcome.judged else "",
        )

    def _compared(self, case: Case, planned: Plan, budget: Budget, job: Job, reply: Reply) -> Outcome | None:
        """None where the reference is too costly, or its answer proves nothing."""
        if planned[1] == UNREPEATED:
            call, (answer,) = job.calls[case.key], reply.answers
            tensors = filter(torch.is_tensor, (*call.arguments.values(), *answer.outputs.values()))
            longest = max((size for tensor in tensors for size in tensor.shape), default=1)
            try:
                native = self._expectations.glance(call, budget)
                if plainly_agree(answer.outputs, answer.known, native, longest):
                    return Outcome(Status.PASSED)
            except TooCostly:
                return None
            except Exception:
                pass  # The full comparison can do without a native run in some dtypes.
        judged = self._comparison.run(
            program_of(self._rules, planned[0]),
            budget,
            case,
            planned[1],
            lambda wanted: _filled(reply, wanted),
        )
        return judged if judged.judged else None

    @property
    def _small(self) -> Case | None:
        return self._log.baseline.case if self._log.baseline else None

    def _ask(self, job: Job, budget: Budget) -> Reply:
        reply = self._pool.run(job, budget.seconds)
        # Blocks that never ran have left the kernel's caches and counters in no fit state.
        self._pool.retire()
        return reply

    def _plan(self, case: Case, budget: Budget) -> Plan | None:
        if self._expectations.draws_random_numbers:
            return None
        planned = self._replicator.plan(case, budget, self._small)
        # Only a tensor that repeats along its first axis can do without memory of its own.
        is_inner = planned and any(planned[1].axes.get(name) for name in self._rules.tensors)
        return None if is_inner and elements(self._rules, case) > _MOST_MADE_IN_FULL else planned

    def _job(self, case: Case, budget: Budget, planned: Plan | None, effort: int) -> Job:
        program, small = program_of(self._rules, case), self._small or (planned and planned[0])
        job = Job(
            program=replace(program, conditions=replace(program.conditions, effort=effort)),
            calls={case.key: sendable(sampled_call(self._rules, case, planned))},
            writable=frozenset(self._rules.tensors),
            replication=planned[1] if planned else None,
            is_sampled=True,
        )
        # A small case shows which arguments the reference writes to.
        with suppress(Exception, TooCostly):
            if small is not None:
                trying = program_of(self._rules, replace(case, dims=small.dims))
                unmatched = {trying.case.key: Weights()}
                calls = calls_of(trying, self._expectations, budget, unmatched)
                expected = follow(trying, calls, self._expectations, budget, unmatched)
                return replace(
                    job, writable=expected.writable, results_in_place=expected.main.runs.results_in_place
                )
        return job


def _knows_any(reply: Reply) -> bool:
    return any(bool(mask.any()) for answer in reply.answers[:1] for mask in answer.known.values())


def _filled(reply: Reply, expected: Expected) -> Reply:
    """With the reference's own values wherever the sample has none."""
    runs = expected.main.runs
    # The worker was not asked for buffers, nor for an argument that no small case writes to.
    unasked = {k: out.to(runs.dtypes[k]) for k, out in runs.native().items() if not k.startswith("out")}

    def filled(label: str, got: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
        if label not in runs.truth or runs.truth[label].shape != got.shape:
            return got
        if runs.unordered and (lines := runs.unordered.view(label, known)) is not None:
            # The kernel's order and the reference's must not meet in one line.
            known = lines.all(runs.unordered.axis, keepdim=True).expand_as(lines).reshape(known.shape)
        values = in_computable_dtype(got)
        return torch.where(known, values, runs.truth[label].to(values.dtype)).to(got.dtype)

    answers = (
        replace(each, outputs=unasked | {k: filled(k, got, each.known[k]) for k, got in each.outputs.items()})
        for each in reply.answers
    )
    return replace(reply, answers=tuple(answers))


def _located(symptom: Symptom, planned: Plan | None) -> Symptom:
    if symptom.diagnostics is None or planned is None:
        return symptom
    where = "in a sample of its elements"
    if (axis := planned[1].axes.get(symptom.diagnostics.output)) is not None:
        where += f", whose places along axis {axis} are given modulo {planned[1].pattern}"
    return replace(symptom, message=f"{symptom.message}, {where}")


def _in_words(sample: Sample, has_compared: bool) -> str:
    """Completes "at this size ..."."""
    ran = f"{sample.blocks_run:,} of {sample.blocks:,} blocks ran"
    if not sample.is_partial:
        return (
            ""
            if has_compared
            else "the kernel ran in full, but the reference is too costly to compare its values"
        )
    ran = (
        f"the host code and {ran}"
        if sample.blocks_run < sample.blocks
        else "the host code ran without its costliest calls"
    )
    return f"{ran}; " + (
        "the values that this determined were compared" if has_compared else "no values were compared"
    )
