"""Runs the guided phase's cases, within an allowance that is the same on every machine."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import TypeVar

from warpcheck.engine.phases.base import Proposal
from warpcheck.engine.plan import Plan
from warpcheck.inputs.reach import elements, reach_of
from warpcheck.model.budget import LARGE, Budget
from warpcheck.model.case import Case
from warpcheck.model.trial import Status, Trial
from warpcheck.model.vocabulary import Reach

T = TypeVar("T")
Asking = Generator[Proposal, None, T]

# In small cases. Each new stretch of lines earns more, since it may hold conditions of its own.
_ALLOWANCE, _REWARD, _MOST_REWARDS = 240, 25, 30
_MOST_ELEMENTS = LARGE["cuda"].inputs // 16
# What takes about as long as a small case does.
_STEPS, _OPERATIONS, _ELEMENTS = 10_000_000, 1500, 2**17
_COST_OF_COMPILING, _COST_OF_A_WORKER, _MOST_COST = 3, 5, 30


def cost_of(trial: Trial) -> float:
    work = trial.cost.reference.operations / _OPERATIONS + trial.cost.inputs / _ELEMENTS if trial.cost else 0
    return (
        1
        + trial.trace.steps / _STEPS
        + (work if work < float("inf") else 0)
        + _COST_OF_A_WORKER * trial.lost_worker
    )


class Runs:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.log, self.rules = plan, plan.log, plan.rules
        self.left: float = _ALLOWANCE
        self.found: list[Case] = []
        """Those that were the first to reach a line."""
        self.is_thrifty = False
        """While it is, a case that needs the large budget is put off."""
        self.put_off: list[Case] = []
        self._stuck: set[str] = set()
        """Sizes that the reference would not let move, whatever the others did."""
        self._unafforded: set[str] = set()
        """These have yet to be paid for, if a larger budget runs them."""
        self._is_compiling = self.log.compiles_variants
        # A kernel whose smallest case is costly would otherwise get only a few.
        self._scale = max(cost_of(self.log.baseline.trial) / 2, 1) if self.log.baseline else 1

    def run(self, case: Case, budget: Budget | None = None, *, again: bool = False) -> Asking[Trial | None]:
        """None where the space rules it out, or the allowance is spent. An extreme case could only warn."""
        log, reached = self.log, self.log.reached
        if self.left <= 0 or not self.rules.admits(case) or reach_of(self.rules, case) is Reach.EXTREME:
            return None
        was_counted, novel = log.is_counted(case) and case.key not in self._unafforded, len(reached.novel)
        before = set(reached.cleared)
        yield Proposal(case, budget, is_exact=True, again=again)
        if (trial := log.latest(case, budget)) is None:
            return None
        self._unafforded -= {case.key}
        self._unafforded |= {case.key} if trial.status is Status.UNAFFORDABLE else set()
        if not was_counted and trial.status is not Status.REJECTED:
            self.left -= (
                min(cost_of(trial) / self._scale, _MOST_COST) + _COST_OF_COMPILING * self._is_compiling
            )
        if len(reached.novel) > novel and trial.judged and self._is_discovery(trial, before):
            self.found.append(case)
            self.left += _REWARD * (len(self.found) <= _MOST_REWARDS)
        return trial

    def resized(self, case: Case, sizes: Mapping[str, int]) -> Asking[Trial | None]:
        """With exactly these sizes. The others give way to the space, the reference and the cost."""
        if min(sizes.values()) < 1:
            return None
        trial, attempts = None, self._with_sizes(case, sizes)
        for attempt in attempts[:1] if self._stuck & sizes.keys() else attempts:
            trial = yield from self.run(attempt)
            if trial is not None and trial.status is Status.UNAFFORDABLE and attempt is attempts[0]:
                return (yield from self._afforded(attempt, sizes)) or trial
            if trial is None or trial.status is not Status.REJECTED:
                break
        if len(sizes) == 1 and trial is not None and trial.status in (Status.REJECTED, Status.UNAFFORDABLE):
            self._stuck |= sizes.keys()
        return trial

    def _with_sizes(self, case: Case, sizes: Mapping[str, int]) -> list[Case]:
        plain = followed = case.resized(**sizes)
        for name, size in sizes.items():
            followed = self.plan.with_size(followed, name, size)
        largest, others = max(sizes.values()), [name for name in self.plan.free if name not in sizes]
        # A size may have to be at least as large as another, or a multiple of it.
        grown = [plain.resized(**{name: largest}) for name in others if case.dims[name] < largest]
        shrunk = [plain.resized(**{name: 1}) for name in others]
        nominal = replace(case, dims={**self.rules.nominal, **sizes})
        attempts = {each.key: each for each in (plain, followed, *grown, *shrunk, nominal)}.values()
        return [each for each in attempts if sizes.items() <= each.dims.items() and self.rules.admits(each)]

    def _afforded(self, case: Case, sizes: Mapping[str, int]) -> Asking[Trial | None]:
        """Sizes that have not left the baseline are not what brought the case here."""
        loose = (
            name
            for name in self.plan.free
            if name not in sizes and case.dims[name] == self.plan.baseline.dims[name]
        )
        least = case.resized(**{name: 1 for name in loose if self.rules.dims[name].promises(1)})
        least = least if self.rules.admits(least) else case
        trial = yield from self.run(least)
        is_affordable = trial is None or trial.status is not Status.UNAFFORDABLE
        if is_affordable or elements(self.rules, least) > _MOST_ELEMENTS:
            return trial
        if self.is_thrifty:
            self.put_off.append(least)
            return trial
        return (yield from self.run(least, self.log.large))

    def _is_discovery(self, trial: Trial, before: set[int]) -> bool:
        atlas, new = self.log.reached.atlas, trial.trace.points - before
        return any(atlas.point(each).kind == "kernel" for each in new) or not atlas.lines(new) <= atlas.lines(
            before
        )
