"""Decides whether the kernel does the work at the sizes that it promises, or leaves it to PyTorch."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from warpcheck.engine.phases.listed import listed_cases
from warpcheck.engine.plan import Plan, different
from warpcheck.execution.executor import Executor
from warpcheck.inputs.reach import elements, other_families, reach_of
from warpcheck.model.result import OUT_OF_MEMORY
from warpcheck.model.trial import Status, Symptom, Trial
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.triage.examiner import Examiner

_PROBE = "launch-count"


def require_launches(executor: Executor, examiner: Examiner) -> None:
    log, plan = executor.log, Plan(executor.log)
    assert log.baseline is not None

    def report(trial: Trial, message: str) -> None:
        examiner.report_always(replace(trial, symptom=Symptom(Kind.NO_KERNEL, message)))

    promised = [each for each in log if each.judged and reach_of(log.rules, each.case) is Reach.DECLARED]
    is_incomplete = False
    for trial in () if any(each.launches for each in promised) else _other_uses(executor, plan):
        is_incomplete |= trial.status is Status.UNAFFORDABLE
        if trial.judged:
            promised.append(trial)
            if trial.launches:
                break
    launching = sorted(
        (each for each in promised if each.launches), key=lambda each: elements(log.rules, each.case)
    )
    if log.baseline.trial.launches is None or any(each.launches is None for each in promised):
        log.tally.not_run[_PROBE] = "this kernel's launches cannot be counted here"
    elif launching:
        if (idle := _right_without_launches(executor, plan, launching)) is not None:
            report(idle, "its results are right with all its launches left out: PyTorch did all the work")
    elif log.traits.has_launched and promised and is_incomplete:
        log.problems.append("no promised case that this device can afford launches a kernel; the others may")
    elif log.traits.has_launched and promised:
        report(
            promised[0], "it launches no kernel of its own at the promised sizes: PyTorch did all the work"
        )
    elif not log.traits.has_launched and (promised or not log.traits.has_compiled_code):
        report(log.baseline.trial, "no case launched a kernel of its own: PyTorch did all the work")
    elif not log.traits.has_launched:
        log.problems.append("no case that this device can afford launches a kernel; the promised sizes may")


def _other_uses(executor: Executor, plan: Plan) -> Iterator[Trial]:
    """A kernel may be only for the backward pass, for evaluation, or for listed cases that were left out."""
    log, nominal = executor.log, executor.log.nominal
    modes = different(
        replace(nominal, grads=plan.training.grads),
        replace(nominal, probe="eval-mode" if log.traits.is_module else None),
    )
    cases = chain(modes if log.traits.has_launched else (), listed_cases(log))
    return (executor.trial(case, log.large) for case in cases)


def _right_without_launches(executor: Executor, plan: Plan, launching: list[Trial]) -> Trial | None:
    """None as soon as one case needs its launches. Some have work to do only on other weights or values."""
    plain = [each for each in launching if each.passed and not each.case.probe]
    sample = next(iter(plain), launching[0])
    log, first = executor.log, None
    if sample.case.probe:
        return None
    weights = "random" if sample.can_vary else sample.case.weights
    for base in different(sample.case, plain[-1].case if plain else sample.case):
        base = replace(base, probe=_PROBE, seed=base.seed + 1)
        if not executor.trial(base, log.large).judged:
            base = replace(base, dims=plan.roomy.dims)
            # Where it falls back anyway, leaving out its launches shows nothing.
            if not executor.trial(plan.roomy, log.large).launches:
                continue
        trained = replace(base, weights=weights, grads=plan.training.grads)
        real = [name for name in log.rules.tensors if "inf" in other_families(log.rules, name, extreme=True)]
        odd = (replace(base, values=dict.fromkeys(real, family)) for family in ("inf", "nan"))
        for case in different(base, trained, plan.throughout(trained, "large"), *odd):
            trial = executor.trial(case, log.large)
            if trial.judged and trial.launches:
                return None
            if OUT_OF_MEMORY in (trial.cause, trial.reason):
                log.tally.not_run[_PROBE] = OUT_OF_MEMORY
                return None
            first = first or (trial if trial.judged else None)
    return first
