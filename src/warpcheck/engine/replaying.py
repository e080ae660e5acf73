"""For `warpcheck replay`: reports a saved finding again, with today's symptom."""

from dataclasses import replace

from warpcheck.engine.phases.replay import replay
from warpcheck.execution.executor import Executor
from warpcheck.formats.subject import Subject
from warpcheck.model.finding import Finding
from warpcheck.model.identity import covers
from warpcheck.model.outcome import Status, Symptom
from warpcheck.model.trial import Trial
from warpcheck.model.vocabulary import Kind
from warpcheck.store.failures import SavedFailure
from warpcheck.triage.severity import severity_of


def replayed(executor: Executor, subject: Subject, saved: SavedFailure) -> Finding | None:
    """None where it does not fail now. The log then says why."""
    log, old, trial = executor.log, saved.finding, _trial_of(executor, saved)
    symptom = trial.symptom
    if symptom is None and old.kind is Kind.NO_KERNEL and trial.launches == 0:
        symptom = Symptom(old.kind, old.message)
    if symptom is None:
        if trial.status is Status.REFUSED:
            log.note(f"{saved.folder} is now refused cleanly: {trial.reason}")
        elif trial.passed:
            log.note(f"{saved.folder} passes now")
        else:
            log.problems.append(f"{saved.folder} cannot be replayed: {trial.reason}")
        return None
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
        device=log.settings.device_label,
    )
    accepted = old.accepted if covers(old, finding) else None
    severity = severity_of(
        subject, log.settings, old.reach, old.triggers, mild=symptom.mild, accepted=bool(accepted)
    )
    return replace(finding, severity=severity, accepted=accepted)


def _trial_of(executor: Executor, saved: SavedFailure) -> Trial:
    series = replay(executor.log, saved)
    with executor.clock.during("replaying"):
        try:
            while True:
                next(series).run(executor)
        except StopIteration as ended:
            return ended.value
