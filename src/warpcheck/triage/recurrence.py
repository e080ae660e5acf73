"""Whether a failure comes back in a fresh worker, how often, and what it depends on where it does not."""

from collections.abc import Sequence
from dataclasses import replace

from warpcheck.execution.probes.registry import probe_of
from warpcheck.execution.runner import Runner
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case
from warpcheck.model.outcome import Outcome, Status
from warpcheck.model.vocabulary import Kind, Trigger

_RUNS, _SLOW_RUNS = 5, 2


def recurrence(runner: Runner, case: Case, budget: Budget, *, afresh: bool = True) -> tuple[int, int]:
    """Failures and runs. A run that could not be judged, for want of memory say, counts as neither."""
    # A sanitized or a replicated case had a worker of its own already.
    had_own_worker = probe_of(case).worker == "sanitizer" or runner.elements(case) > runner.large.inputs
    if runner.clock.interrupted or had_own_worker:
        return 1, 1
    first = runner.run_afresh(case, budget) if afresh else runner.run(case, budget, again=True)
    has_hung = first.symptom is not None and first.symptom.kind is Kind.HANG
    if has_hung or runner.pool.is_fresh or runner.was_large(case):
        others = []
    elif probe_of(case).trigger is Trigger.STATE:
        others = [runner.run_afresh(case, budget) for _ in range(_SLOW_RUNS - 1)]
    else:
        others = [runner.run(case, budget, again=True) for _ in range(_RUNS - 1)]
    judged = [outcome for outcome in (first, *others) if outcome.status is not Status.UNAFFORDABLE]
    return (sum(outcome.symptom is not None for outcome in judged), len(judged)) if judged else (1, 1)


def after_earlier_case(
    runner: Runner, case: Case, budget: Budget, history: Sequence[Case]
) -> tuple[Case, Outcome] | None:
    """`case` with a call before it, where what that call leaves in the process makes it fail."""
    for earlier in reversed([before for before in history if before.variant == case.variant]):
        after = replace(case, probe="new-size", earlier=replace(earlier, probe=None, earlier=None))
        if (outcome := runner.run_afresh(after, budget)).symptom is not None:
            return after, outcome
    return None
