"""Learns from the log what the reference and the kernel accept, and what the device can afford."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from warpcheck.engine.phases.base import Series, ask
from warpcheck.engine.plan import Plan
from warpcheck.model.case import Case, Factor
from warpcheck.model.trial import Status, Trial

# After a case that was not judged, this many keep to what is known.
_MISS = 4
_MOST_SAFE_SIZES = 256


class Lessons:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._read = plan, 0
        self._good: defaultdict[Factor, set[Any]] = defaultdict(set)
        """The values that a judged case had."""
        self._bad: defaultdict[Factor, set[Any]] = defaultdict(set)
        """Those that kept a case from being judged, as its only change to the baseline."""
        self._safe_sizes: list[dict[str, int]] = [dict(plan.baseline.dims)]
        self._too_large: list[Case] = []
        self._debt = 0
        """Judged cases that are owed for those that were not."""

    def steered(self, case: Case) -> Case:
        """Sizes that are bad alone may be good together, so they are only avoided after a miss."""
        baseline, steered = self._plan.baseline, case
        for factor in case.differences(baseline):
            value, good = case.get(factor), self._good[factor]
            if factor.group != "dims" and value in self._bad[factor] - good:
                steered = steered.set(factor, baseline.get(factor))
            elif factor.group == "dims" and self._debt and len(self._bad[factor]) > len(good):
                steered = steered.set(factor, _nearest(value, {baseline.get(factor), *good}))
        is_too_large = any(_holds(steered, other) for other in self._too_large)
        if is_too_large or self._debt > _MISS or not self._plan.rules.admits(steered):
            steered = replace(steered, dims=self._safe_sizes[case.seed % len(self._safe_sizes)])
        return steered if self._plan.rules.admits(steered) else case

    def learn_from(self, case: Case) -> Series:
        """Where it was not judged, each of its new values is tried alone, until one is to blame."""
        plan, trial = self._plan, self._plan.log.latest(case)
        has_missed = trial is not None and not trial.judged and trial.status is not Status.VACUOUS
        self._debt = self._debt + _MISS if has_missed else max(self._debt - 1, 0)
        for factor in case.differences(plan.baseline) if has_missed else ():
            alone = plan.baseline.set(factor, case.get(factor))
            is_new = case.get(factor) not in self._good[factor] and plan.rules.admits(alone)
            if is_new and not (yield from ask(plan.log, alone)).judged:
                break
        for each in plan.log.since(self._read):
            self._take(each)
        self._read = plan.log.total

    def _take(self, trial: Trial) -> None:
        case, log = trial.case, self._plan.log
        changes = case.differences(self._plan.baseline)
        if trial.budget != log.ordinary or 0 in case.dims.values():
            return
        if trial.judged:
            for factor in changes:
                self._good[factor].add(case.get(factor))
            if (
                trial.passed
                and len(self._safe_sizes) < _MOST_SAFE_SIZES
                and case.dims not in self._safe_sizes
            ):
                self._safe_sizes.append(dict(case.dims))
        elif trial.status is Status.UNAFFORDABLE and {each.group for each in changes} - {"grads"} == {"dims"}:
            self._too_large.append(case)
        elif trial.status is not Status.VACUOUS:
            # Most cases have gradients, so those are blamed only where nothing else has changed.
            alone = [factor for factor in changes if factor.group != "grads"] or changes
            if len(alone) == 1:
                self._bad[alone[0]].add(case.get(alone[0]))


def _nearest(wanted: int, sizes: set[int]) -> int:
    return min(sizes, key=lambda size: (abs(size - wanted), size))


def _holds(case: Case, other: Case) -> bool:
    """Whether it has all the work of the other."""
    return set(other.grads) <= set(case.grads) and all(case.dims[n] >= size for n, size in other.dims.items())
