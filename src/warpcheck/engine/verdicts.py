"""What a search must say about itself as a whole: that nothing passed, or that no kernel ran."""

from collections.abc import Iterable

from warpcheck.engine.baseline import BaselineSearch
from warpcheck.execution.runner import NOT_FINITE
from warpcheck.inputs.reach import reach_of
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case
from warpcheck.model.outcome import Outcome, Status, Symptom
from warpcheck.model.result import Result
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.triage.findings import Investigator


def explain_missing_baseline(
    investigator: Investigator,
    result: Result,
    search: BaselineSearch,
    still_failing: Iterable[tuple[Case, Outcome, Budget]],
) -> None:
    rules = investigator.runner.rules
    tried = sorted(search.tried.values(), key=lambda entry: reach_of(rules, entry[0]).distance)
    failed = [entry for entry in (*tried, *still_failing) if entry[1].symptom is not None]
    if failed:
        first = min(failed, key=lambda entry: (not entry[1].failed_badly, reach_of(rules, entry[0]).distance))
        investigator.runner.clock.stage = "shrinking"
        investigator.investigate(*first)
        if reach_of(rules, first[0]) is not Reach.DECLARED:
            result.problems.append(
                "no case that this device can afford passes, and it cannot afford the promised sizes, "
                "at which the kernel may be right"
            )
        elif not (investigator.is_red or investigator.has_accepted):
            result.problems.append("no case passes, so the search had nothing to start from")
        else:
            result.notes.append(
                "no case passes, so other faults cannot be looked for until this one is fixed"
            )
        return
    if investigator.runner.clock.interrupted:
        return
    for status, words in (
        (Status.UNSUPPORTED, "this device cannot run the kernel"),
        (Status.REFUSED, "the kernel refuses every case that this device can afford"),
        (Status.REJECTED, "the reference fails on every case tried"),
        (Status.UNAFFORDABLE, "this device cannot afford any case"),
    ):
        if reasons := [outcome.reason for _, outcome, _ in tried if outcome.status is status]:
            result.problems.append(f"{words}: {reasons[0]}")
            return


def conclude(
    investigator: Investigator, result: Result, search: BaselineSearch, nominal: Case, excused: dict[str, str]
) -> None:
    runner, baseline = investigator.runner, search.baseline
    assert baseline is not None
    if runner.clock.interrupted:
        return
    at_nominal = runner.run(nominal, runner.large)
    if at_nominal.status is Status.REJECTED and at_nominal.reason != NOT_FINITE:
        result.problems.append(f"the reference fails at the nominal size: {at_nominal.reason}")
    elif at_nominal.status is Status.UNSUPPORTED:
        result.problems.append(f"this device cannot run the kernel at the nominal size: {at_nominal.reason}")
    elif not at_nominal.judged:
        result.notes.append(f"the nominal size was not checked: {at_nominal.reason}")
    elif at_nominal.launches == 0 and runner.has_launched:
        result.notes.append("at the nominal size it launches no kernel of its own, and falls back to PyTorch")
    is_blank = runner.run(baseline).is_blank and (at_nominal.is_blank or not at_nominal.judged)
    if is_blank and not runner.varied_weights(baseline, runner.ordinary):
        result.notes.append(
            "an output or a weight is all but zero and cannot be varied, which may hide faults"
        )
    if runner.has_launched or "launch-count" in excused:
        return
    if runner.run(baseline).launches is None:
        result.tally.not_run["launch-count"] = "this kernel's launches cannot be counted here"
    elif (
        at_nominal.judged
        or reach_of(runner.rules, baseline) is Reach.DECLARED
        or not search.has_compiled_code
    ):
        symptom = Symptom(Kind.NO_KERNEL, "no case launched a kernel of its own: PyTorch did all the work")
        investigator.report(investigator.plain_finding(baseline, symptom, Reach.DECLARED))
    else:
        result.problems.append(
            "no case that this device can afford launches a kernel; the promised sizes may"
        )
