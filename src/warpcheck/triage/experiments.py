"""Runs a failing case again, and its variations, within a budget."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from warpcheck.execution.executor import Executor
from warpcheck.execution.log import Log
from warpcheck.inputs.reach import elements
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case, Factor
from warpcheck.model.probes.registry import probe_of
from warpcheck.model.trial import Status, Trial
from warpcheck.model.vocabulary import Kind, Trigger

# The budget counts ordinary runs. Slow sorts of run count as many.
_BUDGET = 600
_CRASH_COST, _HANG_COST, _LARGE_COST = 4, 40, 60
_HANG_SECONDS = 2
# Of the budget, for shrinking what was found just before its end.
_GRACE = 0.05
# Below this many times the bound, whether a case fails can hang on its seed.
_LUCKY_RATIO = 100
_MOST_SIZES_SCANNED = 4096
_RUNS, _SLOW_RUNS = 5, 2


def is_clear(trial: Trial) -> bool:
    return trial.symptom is not None and trial.symptom.ratio >= _LUCKY_RATIO


def hangs_on_seed(trial: Trial, case: Case) -> bool:
    """A small error may be inside the bound with another seed. So may one that hard values cause."""
    has_wrong_numbers = trial.symptom is not None and trial.symptom.diagnostics is not None
    return not is_clear(trial) or (bool(case.values) and has_wrong_numbers)


def was_large(log: Log, trial: Trial) -> bool:
    """A network is slow however small its input."""
    cost, usual = trial.cost, log.ordinary
    return cost is not None and (
        elements(log.rules, trial.case) > usual.inputs
        or cost.weights > usual.weights
        or cost.reference.elements > usual.reference.elements
    )


class Experiments:
    def __init__(self, executor: Executor, failure: Trial, *, isolated: bool = False) -> None:
        """`isolated` gives each run a new worker, for a fault that lives in the process's own state."""
        self.log, self.rules, self.clock = executor.log, executor.log.rules, executor.clock
        self.baseline = self.log.baseline.case if self.log.baseline else None
        self.budget = failure.budget
        if failure.kind is Kind.HANG and failure.budget == self.log.ordinary:
            self.budget = replace(failure.budget, seconds=_HANG_SECONDS)
        self._executor, self._isolated = executor, isolated
        self._own: dict[tuple[str, Budget], Trial] = {}
        self._spent = 0
        whole_budget = (self.log.settings.budget or 0) * self.log.settings.parts
        self._overtime = max(-self.clock.seconds_left, 0) + _GRACE * whole_budget

    @property
    def is_out_of_time(self) -> bool:
        return self.clock.seconds_left <= -self._overtime

    @property
    def may_go_on(self) -> bool:
        return self._spent < _BUDGET and not self.is_out_of_time

    def run(self, case: Case, budget: Budget | None = None) -> Trial | None:
        """None where the space rules it out, or the run has ended."""
        budget = budget or self.budget
        known = self._own.get((case.key, budget)) if self._isolated else self.log.latest(case, budget)
        # Any case may need a compile, so there even the search for the triggers ends with the budget.
        is_too_late = self.log.compiles_variants and self.is_out_of_time
        if known is not None or self.clock.interrupted or is_too_late or not self.rules.admits(case):
            return known
        trial = self._own[case.key, budget] = self._executor.trial(case, budget, afresh=self._isolated)
        if trial.status is not Status.REJECTED:
            self._spent += 1 + _CRASH_COST * (trial.lost_worker or self._isolated)
            self._spent += _LARGE_COST * was_large(self.log, trial)
            self._spent += _HANG_COST * (trial.kind is Kind.HANG and trial.lost_worker)
        return trial

    def fails(self, case: Case, budget: Budget | None = None) -> bool:
        return (trial := self.run(case, budget)) is not None and trial.failed_badly

    def with_seeds(self, case: Case, seeds: int) -> Iterator[Trial]:
        """Even steps, since an odd one may make a probe do something else. A large case gets one seed."""
        turns = range(seeds if self.rules.admits(case) and self.is_small(case) else 1)
        return filter(None, (self.run(replace(case, seed=case.seed + 2 * turn)) for turn in turns))

    def is_small(self, case: Case) -> bool:
        return elements(self.rules, case) <= self.log.ordinary.inputs

    def reset(self, case: Case, factors: Iterable[Factor]) -> Case:
        """With these factors as the baseline has them."""
        assert self.baseline is not None
        for factor in factors:
            case = case.set(factor, self.baseline.get(factor))
        return case if case.probe else replace(case, earlier=None)

    def nearest_reset(self, case: Case, factor: Factor) -> Case:
        """With one factor reset. A size that others hold back goes as far as the space lets it."""
        reset = self.reset(case, [factor])
        if factor.group != "dims":
            return reset
        wanted, own = reset.get(factor), case.get(factor)
        on_the_way = islice(range(wanted, own, 1 if wanted < own else -1), _MOST_SIZES_SCANNED)
        return next(filter(self.rules.admits, (case.set(factor, size) for size in on_the_way)), case)

    def only(self, case: Case, factors: Iterable[Factor]) -> Case:
        """The baseline, with these factors as `case` has them."""
        assert self.baseline is not None
        kept = {Factor("grads"), *factors}
        return self.reset(case, (each for each in case.differences(self.baseline) if each not in kept))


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
