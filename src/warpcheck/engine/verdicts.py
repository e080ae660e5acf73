"""What a search must say about itself as a whole: that nothing passed, too little ran, or no kernel did."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from warpcheck.engine.launches import require_launches
from warpcheck.engine.phases.listed import account_for_listed
from warpcheck.engine.phases.pairings import options
from warpcheck.engine.plan import Plan
from warpcheck.execution.executor import Executor
from warpcheck.execution.log import Log
from warpcheck.execution.reference_side import NOT_FINITE
from warpcheck.inputs.reach import reach_of
from warpcheck.model.case import Factor
from warpcheck.model.result import NEVER_JUDGED, OUT_OF_TIME
from warpcheck.model.trial import Status, Trial
from warpcheck.model.vocabulary import Reach
from warpcheck.triage.examiner import Examiner

_WHY_NOTHING_RAN = {
    Status.UNSUPPORTED: "this device cannot run the kernel",
    Status.REFUSED: "the kernel refuses every case that this device can afford",
    Status.REJECTED: "the reference fails on every case tried",
    Status.UNAFFORDABLE: "this device cannot afford any case",
}


def why_nothing_ran(tried: list[Trial]) -> str:
    if any(each.reason == OUT_OF_TIME for each in tried):
        return f"{OUT_OF_TIME} before any case had passed; give a larger --budget"
    causes = (
        f"{why}: {each.reason}"
        for status, why in _WHY_NOTHING_RAN.items()
        for each in tried
        if each.status is status
    )
    samples = (
        f"this device can afford no whole case; in a sample, {each.sample}" for each in tried if each.sample
    )
    return next(chain(causes, samples), "")


def explain_missing_baseline(executor: Executor, examiner: Examiner) -> None:
    log = executor.log
    # Where a case ran twice, the later trial had the larger budget.
    latest = {trial.case.key: trial for trial in log}.values()
    tried = sorted(
        latest, key=lambda trial: (log.is_counted(trial.case), reach_of(log.rules, trial.case).distance)
    )
    failed = [trial for trial in tried if trial.symptom is not None]
    first = min(
        failed, key=lambda each: (each.is_right, reach_of(log.rules, each.case).distance), default=None
    )
    if first is not None:
        examiner.investigate(first)
        examiner.examine_the_rest()
    if not log.settings.leads:
        return
    for trial in tried:
        log.count(trial)
    if first is None:
        log.problems += [] if executor.clock.interrupted else filter(None, [why_nothing_ran(tried)])
    elif reach_of(log.rules, first.case) is not Reach.DECLARED and not log.is_red:
        log.problems += filter(None, [why_nothing_ran([t for t in tried if t.status is Status.UNSUPPORTED])])
        log.problems.append(
            "no case that this device can afford passes, and it cannot afford the promised sizes, "
            "at which the kernel may be right"
        )
    elif not (log.is_red or any(finding.accepted for finding in log.findings)):
        log.problems.append("no case passes, so the search had nothing to start from")
    else:
        log.note("no case passes, so other faults cannot be looked for until this one is fixed")


def report_shortfall(log: Log, wanted: int) -> None:
    """A red run may have little left to try outside its faults, and its verdict stands anyway."""
    if log.is_red:
        return
    skipped = [f"{cause} ({times:,})" for cause, times in log.tally.reasons.most_common(2)]
    refused = [f"the kernel refuses the case ({times:,})" for times in [log.tally.counts["refused"]] if times]
    causes = "; ".join([*skipped, *refused]) or "the others lie among known faults"
    log.problems.append(f"only {log.judged:,} of {wanted:,} cases could be judged: {causes}")


def conclude(executor: Executor, examiner: Examiner) -> None:
    log, tally = executor.log, executor.log.tally
    is_leading = log.baseline is not None and not executor.clock.interrupted and log.settings.leads
    if is_leading:
        _require_properties(executor, examiner)
    ran = tally.covered.get("probes", set())
    ran.difference_update(log.excused)
    offered = (*Plan(log).menu.get(Factor("probe"), ()), "sanitizer", "large")
    tally.not_run = (
        {probe: NEVER_JUDGED for probe in offered if probe not in ran} | tally.not_run | log.excused
    )
    if log.baseline is None or not is_leading:
        return
    baseline, at_nominal = log.baseline.trial, executor.trial(log.nominal, log.large)
    # A search that ended early may not have come to it.
    examiner.examine_the_rest()
    if at_nominal.status is Status.REJECTED and at_nominal.reason != NOT_FINITE:
        log.problems.append(f"the reference fails at the nominal size: {at_nominal.reason}")
    elif at_nominal.status is Status.UNSUPPORTED:
        log.problems.append(f"this device cannot run the kernel at the nominal size: {at_nominal.reason}")
    elif at_nominal.reason == OUT_OF_TIME:
        log.problems.append(f"{OUT_OF_TIME} before the nominal size was judged; give a larger --budget")
    elif at_nominal.status is Status.UNAFFORDABLE:
        advice = "Check it on a GPU, or a machine with more memory, or lower the nominal sizes."
        log.problems.append(f"this device cannot run the nominal size: {at_nominal.reason}. {advice}")
    elif not at_nominal.judged:
        log.note(f"the nominal size was not checked: {at_nominal.reason}")
    elif at_nominal.launches == 0 and log.traits.has_launched:
        log.note("at the nominal size it launches no kernel of its own, and falls back to PyTorch")
    if at_nominal.passed and at_nominal.sample:
        log.note(f"at the nominal size {at_nominal.sample}")
    if baseline.is_blank and (at_nominal.is_blank or not at_nominal.judged) and not baseline.can_vary:
        log.note("an output or a weight is all but zero and cannot be varied, which may hide faults")
    if not executor.expectations.target.has_reference:
        log.note("there is no reference, so only its properties and its use of memory are checked")
    account_for_listed(log)
    if "launch-count" not in log.excused:
        require_launches(executor, examiner)


def _require_properties(executor: Executor, examiner: Examiner) -> None:
    """A pass must not rest on a property that no case tested, however short the run."""
    log, plan = executor.log, Plan(executor.log)
    for name in (name for name in plan.properties if name not in log.tally.covered.get("probes", ())):
        bases = (plan.to_cut(name), plan.aligned, plan.training)
        changes = options(plan.menu) if name in log.rules.properties else []
        cases = [
            replace(base, probe=name, seed=seed)
            for base in (*bases, *(bases[0].set(*each) for each in changes))
            for seed in (1, 2)
        ]
        judged = next((trial for trial in map(executor.trial, cases) if trial.judged), None)
        log.count(trial := judged or executor.trial(cases[0]))
        examiner.examine_the_rest()
        if judged is None and name in log.rules.properties and not log.is_red:
            log.untested[name] = trial.reason


def untested_properties(logs: Sequence[Log]) -> list[str]:
    """A problem for each that none of a target's variants could test."""
    reasons = {name: reason for log in logs for name, reason in log.untested.items()}
    return [
        f"the property {name} could not be checked: {reason}"
        for name, reason in reasons.items()
        if all(name in log.untested for log in logs if name in log.rules.properties)
    ]
