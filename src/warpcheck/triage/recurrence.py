"""Whether a failure comes back in a fresh worker, how often, and what it depends on where it does not."""

from dataclasses import replace

from warpcheck.execution.executor import Executor
from warpcheck.inputs.reach import elements
from warpcheck.model.outcome import Status
from warpcheck.model.probes.registry import probe_of
from warpcheck.model.trial import Trial
from warpcheck.model.vocabulary import Kind, Trigger
from warpcheck.triage.experiments import was_large

_RUNS, _SLOW_RUNS = 5, 2


def recurrence(executor: Executor, trial: Trial, *, afresh: bool = True) -> tuple[int, int]:
    """Failures and runs. A run that could not be judged, for want of memory say, counts as neither."""
    log, case = executor.log, trial.case
    # Reducing may have shortened the wait for a hang, which must now prove itself in full.
    budget = replace(trial.budget, seconds=max(trial.budget.seconds, log.ordinary.seconds))
    # A sanitized or a replicated case had a worker of its own already.
    had_own_worker = probe_of(case).worker == "sanitizer" or elements(log.rules, case) > log.large.inputs
    if executor.clock.interrupted or had_own_worker:
        return 1, 1
    trials = [first := executor.trial(case, budget, again=True, afresh=afresh)]
    if not (first.kind is Kind.HANG or first.lost_worker or was_large(log, first)):
        is_about_state = probe_of(case).trigger is Trigger.STATE
        more = range((_SLOW_RUNS if is_about_state else _RUNS) - 1)
        trials += [executor.trial(case, budget, again=True, afresh=is_about_state) for _ in more]
    log.mark_examined(*trials)
    judged = [each for each in trials if each.status is not Status.UNAFFORDABLE]
    return (sum(each.symptom is not None for each in judged), len(judged)) if judged else (1, 1)


def after_earlier_case(executor: Executor, trial: Trial) -> Trial | None:
    """Its case with a call before it, where what that call leaves in the process makes it fail."""
    before = [each.case for each in executor.log.before(trial)]
    for earlier in (*before[-1:], *before[:-1][:1]):
        case = replace(trial.case, probe="new-size", earlier=replace(earlier, probe=None, earlier=None))
        if (after := executor.trial(case, trial.budget, afresh=True)).symptom is not None:
            return after
    return None
