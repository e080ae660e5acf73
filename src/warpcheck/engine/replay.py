"""Runs saved failures again."""

from collections.abc import Iterator
from dataclasses import replace

from warpcheck.engine import coverage
from warpcheck.execution.probes.registry import probe_of
from warpcheck.inputs.reach import misfit
from warpcheck.model.budget import NETWORK, Budget
from warpcheck.model.case import Case
from warpcheck.model.events import Found
from warpcheck.model.outcome import Outcome, Status, Symptom
from warpcheck.model.result import Result
from warpcheck.model.vocabulary import Kind
from warpcheck.store.addresses import is_same_code
from warpcheck.store.failures import SavedFailure
from warpcheck.triage import evidence
from warpcheck.triage.findings import Investigator, severity_of

_FLAKY_RUNS = 10
Replayed = tuple[Case, Outcome, Budget]


def _runs(investigator: Investigator, result: Result, saved: SavedFailure) -> Iterator[Replayed]:
    runner, finding = investigator.runner, saved.finding
    excused = coverage.excused_probes(investigator.subject.target, investigator.settings)
    for case in filter(None, (finding.case, finding.nearest_case)):
        if (reason := misfit(runner.rules, case)) is not None:
            yield case, Outcome(Status.REJECTED, reason), runner.large
            continue
        probe, is_shrunk = probe_of(case), case is finding.case
        if probe.only_on not in (None, runner.device):
            case = replace(case, probe=probe.counterpart)
        if case.probe in excused:
            yield (
                case,
                Outcome(Status.UNSUPPORTED, f"its probe does not run: {excused[case.probe]}"),
                runner.large,
            )
            continue
        if is_shrunk and (note := evidence.restore(runner, saved, case)) is not None:
            result.notes.append(note)
        budget = runner.ordinary
        if runner.run_afresh(case, budget).status is Status.UNAFFORDABLE:
            budget = runner.large.at_least(NETWORK)
        outcome = runner.run(case, budget)
        for _ in range(_FLAKY_RUNS if finding.recurs[0] < finding.recurs[1] else 0):
            outcome = outcome if outcome.symptom else runner.run(case, budget, again=True)
        yield case, outcome, budget


def replay(investigator: Investigator, result: Result, saved: SavedFailure) -> Replayed:
    """The first of its cases that fails, or else its shrunk case."""
    investigator.runner.clock.stage = "replaying"
    runs = []
    for run in _runs(investigator, result, saved):
        runs.append(run)
        if run[1].symptom is not None:
            break
    case, outcome, _ = chosen = runs[-1] if runs[-1][1].symptom else runs[0]
    if outcome.judged or outcome.status is Status.REFUSED:
        result.tally.counts["replayed"] += 1
        # A clean refusal is an answer too: it is one way to fix a fault.
        coverage.count(
            result.tally,
            investigator.runner.rules,
            case,
            outcome if outcome.judged else Outcome(Status.PASSED),
        )
        old = saved.finding
        if outcome.symptom is None and old.accepted and old.kind is not Kind.NO_KERNEL:
            is_same_device = (old.device == "emulator") == (investigator.runner.device == "emulator")
            is_same = is_same_device and is_same_code(saved.address, investigator.address)
            is_fixed = is_same and old.recurs[0] == old.recurs[1]
            news = "is fixed; delete its accepted.txt" if is_fixed else "passes in this run"
            result.notes.append(f"the accepted failure {saved.folder} {news}")
    return chosen


def replay_alone(investigator: Investigator, result: Result, saved: SavedFailure) -> None:
    """For `warpcheck replay`: report the saved finding again, with today's symptom."""
    _, outcome, _ = replay(investigator, result, saved)
    old, symptom = saved.finding, outcome.symptom
    if symptom is None and old.kind is Kind.NO_KERNEL and outcome.launches == 0:
        symptom = Symptom(old.kind, old.message)
    if symptom is None:
        if outcome.status is Status.REFUSED:
            result.notes.append(f"{saved.folder} is now refused cleanly: {outcome.reason}")
        elif outcome.passed:
            result.notes.append(f"{saved.folder} passes now")
        else:
            result.problems.append(f"{saved.folder} cannot be replayed: {outcome.reason}")
        return
    diagnostics = symptom.diagnostics
    if diagnostics and old.diagnostics and len(old.diagnostics.axes) == len(diagnostics.axes):
        diagnostics = replace(diagnostics, axes=old.diagnostics.axes)
    # The search may have named a small error a mismatch, knowing its triggers.
    keeps_kind = symptom.kind is Kind.PRECISION and old.kind in (Kind.MISMATCH, Kind.GRADIENT)
    finding = replace(
        old,
        kind=old.kind if keeps_kind else symptom.kind,
        message=old.message if keeps_kind else symptom.message,
        diagnostics=diagnostics,
        lines=symptom.lines,
        device=investigator.settings.device_label,
    )
    if not (old.has_symptom_of(finding) and is_same_code(saved.address, investigator.address)):
        finding = replace(finding, accepted=None)
    severity = severity_of(finding, investigator.subject, investigator.settings, mild=symptom.mild)
    investigator.emit(Found(replace(finding, severity=severity)))
