"""The guided phase's loop: a case that reached something new is kept, solved for more, and varied."""

from collections import deque
from collections.abc import Iterator, Set
from dataclasses import replace
from heapq import heappop, heappush
from itertools import combinations, islice

from warpcheck.engine.guidance.constants import read_constants
from warpcheck.engine.guidance.goals import Goals, gaps_of
from warpcheck.engine.guidance.runs import Asking, Runs, cost_of
from warpcheck.engine.guidance.variations import near_value, other_paths, starting_cases, variations
from warpcheck.engine.phases.base import Series
from warpcheck.engine.plan import Plan
from warpcheck.inputs.reach import misfit, reach_of
from warpcheck.model.case import Case
from warpcheck.model.probes.registry import probe_of
from warpcheck.model.trace import Line
from warpcheck.model.trial import Trial
from warpcheck.model.vocabulary import Reach

# Past this many times the baseline's cost, a case is made smaller before others are derived from it.
_COSTLY = 6
_MOST_COMBINED, _MOST_REDUCTIONS = 15, 10
# For a source's constants: where they are all that there is to go by, and where some lines are left over.
_ALLOWANCE_UNSEEN, _MOST_LEFT_OVER = 500, 40
_LINES_ABOVE = 3


class Guide:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._log, self._reached = plan, plan.log, plan.log.reached
        self._runs = Runs(plan)
        self._goals = Goals(self._runs)
        self._queue: list[tuple[bool, bool, int, int, Trial]] = []
        self._queued = self._varied = 0
        assert plan.log.baseline is not None
        self._costly = _COSTLY * cost_of(plan.log.baseline.trial)

    def series(self) -> Series:
        for case in starting_cases(self._plan):
            yield from self._free_of_charge(case)
        # These are what the other phases find too.
        self._runs.found.clear()
        is_seen = self._log.scout is None or (yield from self._scouted())
        yield from self._follow()
        yield from self._combined()
        yield from self._constants(is_seen=is_seen)
        yield from self._other_instances()
        yield from self._vary()
        for case in self._runs.put_off:
            yield from self._runs.run(case, self._log.large)
            yield from self._vary()
        # Remembered cases come last, so that they change nothing unless they reach more.
        for case in self._log.remembered:
            trial = self._log.latest(case, self._log.large)
            if trial is not None and not trial.trace.points <= self._reached.seen:
                yield from self._free_of_charge(case, is_large=True)
        yield from self._vary()

    def _free_of_charge(self, case: Case, *, is_large: bool = False, again: bool = False) -> Asking[None]:
        left, self._runs.left = self._runs.left, 1
        yield from self._runs.run(case, self._log.large if is_large else None, again=again)
        self._runs.left = max(left, 0) + max(self._runs.left - 1, 0) * is_large

    def _scouted(self) -> Asking[bool]:
        """False where the emulator could not run the kernel."""
        assert self._log.scout is not None
        scouted = self._log.scout.result()
        self._log.unmeasured = scouted.problem
        self._reached.atlas.add(scouted.atlas)
        for case, trace in (each for each in scouted.cases if misfit(self._log.rules, each[0]) is None):
            self._log.foreseen[case.key] = trace
            if probe_of(case).only_on is None and case.probe not in self._log.excused:
                yield from self._free_of_charge(case, is_large=True, again=True)
        # The GPU's own first cases reached the common lines unseen, and are no paths to vary.
        usual = {case.key for case in starting_cases(self._plan)}
        self._runs.found[:] = [
            case for case in self._runs.found if case.key not in usual and case != self._log.nominal
        ]
        return not scouted.problem

    def _follow(self) -> Asking[None]:
        """Comparisons just above a line that never ran come first, and then the cheapest right case's."""
        while self._runs.left > 0:
            for trial in self._reached.novel[self._queued :]:
                self._queued += 1
                for is_later in (False, True):
                    rank = is_later, not trial.is_right, int(min(cost_of(trial), self._costly)), self._queued
                    heappush(self._queue, (*rank, trial))
            if not self._queue:
                return
            is_later, *_, trial = heappop(self._queue)
            among = None if is_later else set(self._above_the_unreached())
            goals = self._goals.open_in(trial, among).keys()
            if goals and reach_of(self._log.rules, trial.case) is not Reach.EXTREME:
                # Only a line that never ran is worth a large case while small ones wait.
                self._runs.is_thrifty = is_later
                parent = yield from self._cheap(trial, goals)
                yield from self._goals.pursue(parent, among) if parent else ()
                self._runs.is_thrifty = False

    def _above_the_unreached(self) -> list[Line]:
        never, steps = self._reached.never_ran(), range(_LINES_ABOVE + 1)
        return sorted({Line(file, max(number - step, 1)) for file, number in never for step in steps})

    def _cheap(self, trial: Trial, goals: Set[int]) -> Asking[Trial | None]:
        """A trial with these goals, that is quick to run again and again."""
        baseline = self._plan.baseline
        plain = replace(trial.case, probe=trial.case.probe if trial.case.probe == "eval-mode" else None)
        if cost_of(trial) > self._costly:
            changed = [name for name, size in plain.dims.items() if size != baseline.dims[name]]
            kept = (names for count in range(len(changed)) for names in combinations(changed, count))
            for names in islice(kept, _MOST_REDUCTIONS):
                smaller = yield from self._runs.run(
                    plain.resized(**{n: baseline.dims[n] for n in changed if n not in names})
                )
                if smaller and smaller.is_right >= trial.is_right and goals <= gaps_of(smaller).keys():
                    return smaller
        if trial.sample:
            return None
        return trial if plain == trial.case else (yield from self._runs.run(plain, trial.budget))

    def _combined(self) -> Asking[None]:
        """Two equalities may be worked out first and tested together. Neither then leads anywhere alone."""
        idle = [
            sizes
            for sizes in self._goals.met
            if not any(sizes.items() <= c.dims.items() for c in self._runs.found)
        ]
        pairs = (one | other for one, other in combinations(idle, 2) if not one.keys() & other.keys())
        for sizes in islice(pairs, _MOST_COMBINED):
            yield from self._runs.resized(self._plan.training, sizes)
            yield from self._follow()

    def _constants(self, *, is_seen: bool) -> Asking[None]:
        runs, sources = self._runs, self._reached.atlas.sources
        every = [line for lines in sources.values() for line in lines]
        near = self._above_the_unreached()
        leading = [text for file, number in near for text in sources[file][number - 1 : number]]
        tables = [line for line in every if near and line.count(",") > 1 and "(" not in line]
        constants = read_constants([*leading, *tables] if is_seen else every, every)
        names = [name for name, size in self._log.rules.dims.items() if not size.fixed]
        runs.left += 0 if is_seen else _ALLOWANCE_UNSEEN
        starts, known = deque([self._plan.training]), len(runs.found)
        while starts:
            start = starts.popleft()
            for value in constants.thresholds:
                for case in near_value(self._log.rules, start, value):
                    yield from runs.run(case)
            for sizes in islice(constants.sizes(names), _MOST_LEFT_OVER if is_seen else None):
                yield from runs.resized(start, sizes)
            yield from self._follow()
            # A launch of a new kernel is the only sign that one of several conditions is met.
            starts += [] if is_seen else runs.found[known:]
            known = len(runs.found)

    def _other_instances(self) -> Asking[None]:
        """Where sizes choose a template's instance, a dtype or an option may choose its siblings."""
        reached, known = self._reached, set[int]()
        kernels = {
            number: point.name for number, point in reached.atlas.points.items() if point.kind == "kernel"
        }
        for trial in list(reached.novel):
            templates = {
                kernels[number].partition("<")[0] for number in kernels.keys() & trial.trace.points - known
            }
            known |= trial.trace.points
            for change in other_paths(self._plan) if trial.judged and not trial.sample else ():
                if any(
                    kernels[number].partition("<")[0] in templates for number in kernels.keys() - reached.seen
                ):
                    yield from self._runs.run(trial.case.set(*change), trial.budget)

    def _vary(self) -> Asking[None]:
        """The paths take turns, so that each gets some before the allowance ends."""
        waiting: deque[Iterator[Case]] = deque()
        while self._runs.left > 0:
            yield from self._follow()
            waiting += [iter(variations(self._plan, case)) for case in self._runs.found[self._varied :]]
            self._varied = len(self._runs.found)
            if not waiting:
                return
            if (case := next(waiting[0], None)) is None:
                waiting.popleft()
            else:
                waiting.rotate(-1)
                yield from self._runs.run(case)
