"""Runs the phases for one variant of one target, and hands each failure to triage."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from warpcheck.engine import verdicts
from warpcheck.engine.excuses import excused_by_reference
from warpcheck.engine.phases.base import Phase, Proposal, Series, Skipped, When
from warpcheck.engine.phases.registry import PHASES
from warpcheck.engine.turns import in_turns
from warpcheck.engine.variants import Pace
from warpcheck.execution.executor import Executor, with_random_weights
from warpcheck.inputs.reach import reach_of
from warpcheck.model.address import Address
from warpcheck.model.case import Case, Factor
from warpcheck.model.result import OUT_OF_TIME
from warpcheck.model.settings import DEFAULT_CASES, Settings
from warpcheck.model.vocabulary import Reach
from warpcheck.triage.claims import SharedCrashes
from warpcheck.triage.examiner import Examiner

_MOST_CASES_IN_ONE_PART = 500
# Nearly every mixed case of a Triton kernel compiles it again, which takes a second or more.
_CASES_WHEN_COMPILING = 280
_PROPOSALS_PER_JUDGED_CASE = 4
# Learning what can be judged takes this many, however few cases are wanted.
_PROPOSALS_TO_LEARN = 100
# Of a limit on cases or time. A run with fewer cases than this has too few to follow anything up.
_GUIDED_SHARE, _FEWEST_TO_GUIDE = 0.4, 100
_VERDICT_SHARE = 0.05
_MOST_CHEAP_INPUTS = 2**26


def is_guided(settings: Settings) -> bool:
    return settings.cases is None or settings.cases >= _FEWEST_TO_GUIDE * settings.parts


@dataclass
class Explorer:
    executor: Executor
    examiner: Examiner
    address: Address
    share: float
    """This variant's part of the cases."""
    phases: Sequence[Phase] = PHASES

    def __post_init__(self) -> None:
        self._log, self._clock = self.executor.log, self.executor.clock
        self._settings = self._log.settings
        self._unfinished: Counter[str] = Counter()
        """By phase, how many of this part's series have not ended."""

    def explore(self) -> None:
        log = self._log
        with self._cutting_off_late():
            self._open()
        if log.baseline is None:
            verdicts.explain_missing_baseline(self.executor, self.examiner)
            return
        log.excused |= excused_by_reference(self.executor, log.baseline.case)
        self.examiner.examine_the_opening()
        with self._clock.cutting_off():
            self._run_phases()
        if self._clock.seconds_left <= self._reserve and (left := sorted(+self._unfinished)):
            log.tally.not_run |= dict.fromkeys(left, f"{OUT_OF_TIME} before all its cases had run")
        if not (self._settings.until_red and log.is_red):
            self.examiner.examine_the_rest()
            verdicts.conclude(self.executor, self.examiner)

    @property
    def _reserve(self) -> float:
        """Seconds that are kept for the verdict's own cases."""
        return _VERDICT_SHARE * (self._settings.budget or 0) * self.share

    def _cutting_off_late(self) -> AbstractContextManager[None]:
        """No verdict can do without the first cases, so a part of the gate may spend the others' time."""
        return self._clock.cutting_off((self._settings.budget or 0) * (self._settings.parts - self.share))

    def _open(self) -> None:
        is_announced = False
        with closing(SharedCrashes(self.executor, self.address)) as shared:
            for _, series in self._series(When.OPENING):
                while not self._must_stop() and (proposal := next(series, None)):
                    with self._clock.during("replaying" if proposal.afresh else "searching"):
                        trial = proposal.run(self.executor)
                    is_announced = is_announced or self.examiner.announce_early(trial)
                    if trial.symptom is not None and trial.lost_worker and not proposal.afresh:
                        shared.join()
                    # A promised case that fails makes the gate red, with a baseline or without.
                    is_promised = (
                        trial.failed_badly and reach_of(self._log.rules, trial.case) is Reach.DECLARED
                    )
                    if self._settings.until_red and is_promised and not self._log.accepted:
                        self.examiner.investigate(trial)

    def _run_phases(self) -> None:
        settings, part, parts = self._settings, self._settings.part, self._settings.parts
        # All are planned before any runs, so that every part of the gate makes the same lists.
        first, sharing, guided, last, filling = (self._series(when) for when in list(When)[1:])
        # The leading part has the nominal size to run, so it comes last in each round.
        sharing, last = sharing[(part - 1) % parts :: parts], last[::-1][parts - 1 - part :: parts][::-1]
        sharing, last = (self._watched(each) for each in (sharing, last))
        guided = self._watched(guided if settings.leads else [])
        is_limited = settings.is_limited
        usual = min(DEFAULT_CASES[settings.device], _MOST_CASES_IN_ONE_PART * parts)
        usual = min(usual, _CASES_WHEN_COMPILING) if self._log.traits.uses_triton else usual
        quota = (settings.cases or (math.inf if is_limited else usual)) * self.share / parts
        # A short run may never get to the sanitizer.
        if not is_limited or (settings.cases or 0) >= usual:
            self.executor.pool.prepare_sanitizer(sum(phase.sanitized_cases for phase, _ in last))
        for proposal in chain(*(series for _, series in first)) if settings.leads else ():
            if self._must_stop():
                return
            with self._cutting_off_late():
                self._try(proposal)
        filler = in_turns(self._log.rules, [series for _, series in filling])
        planned = self._in_turns([series for _, series in sharing], filler if is_limited else None)
        limit, slow = quota if is_limited else math.inf, [series for _, series in last]
        if settings.leads and is_guided(settings):
            spare = (settings.budget or 0) * self.share * _GUIDED_SHARE
            self._run_until(planned, limit * (1 - _GUIDED_SHARE), spare_seconds=spare)
            for series in self._while_scouting(planned, slow, filler):
                self._run_until(series, limit)
            following = chain(*(series for _, series in guided))
            self._run_until(self._in_turns([following], filler) if self._pace else following, limit)
        for series in (planned, *slow):
            self._run_until(series, limit)
        if not is_limited:
            # Cases around a baseline that is itself costly to emulate, or to send, cost as much.
            cost = max(self._log.ordinary.effort, self._log.ordinary.inputs / _MOST_CHEAP_INPUTS)
            quota = max(quota, self._log.judged + quota / 4) / cost
        if not self._run_until(filler, quota, _PROPOSALS_PER_JUDGED_CASE * quota + _PROPOSALS_TO_LEARN):
            verdicts.report_shortfall(self._log, math.ceil(quota))
        elif (
            quota == math.inf
            and self._log.missed > _PROPOSALS_PER_JUDGED_CASE * self._log.judged + _PROPOSALS_TO_LEARN
        ):
            verdicts.report_shortfall(self._log, self._log.judged + self._log.missed)

    def _series(self, when: When) -> list[tuple[Phase, Series]]:
        found = []
        for phase in (phase for phase in self.phases if phase.when is when):
            if isinstance(planned := phase.cases(self._log), Skipped):
                self._log.tally.not_run[phase.name] = planned.reason
            else:
                found += [(phase, series) for series in planned]
        return found

    def _watched(self, planned: list[tuple[Phase, Series]]) -> list[tuple[Phase, Series]]:
        def to_its_end(phase: Phase, series: Series) -> Series:
            yield from series
            self._unfinished[phase.name] -= 1

        self._unfinished.update(phase.name for phase, _ in planned)
        return [(phase, to_its_end(phase, series)) for phase, series in planned]

    @cached_property
    def _pace(self) -> Pace | None:
        log = self._log
        return (
            Pace(log.baseline.case)
            if log.baseline and log.settings.budget and log.compiles_variants
            else None
        )

    def _in_turns(self, series: list[Series], filler: Series | None) -> Series:
        if filler is None or self._pace is None:
            return in_turns(self._log.rules, series, filler)
        return in_turns(self._log.rules, list(map(self._pace.keeping, series)), self._pace.counting(filler))

    def _while_scouting(self, planned: Series, slow: list[Series], filler: Series) -> list[Series]:
        """What a GPU does in place of waiting for the scout. Only a timed run may go by how quick that is."""
        scout, rest = self._log.scout, chain(planned, *slow, filler)
        if scout is None or self._settings.cases is not None:
            return []
        return slow if self._settings.budget is None else [(next(rest) for _ in iter(scout.has_ended, True))]

    def _run_until(
        self, series: Series, quota: float, proposals: float = math.inf, spare_seconds: float = 0
    ) -> bool:
        """False where so many proposals were not enough."""
        spare_seconds = max(spare_seconds, self._reserve)
        while self._log.judged < quota and self._clock.seconds_left > spare_seconds and not self._must_stop():
            if proposals <= 0:
                return False
            if (proposal := next(series, None)) is None:
                break
            proposals -= not proposal.is_question
            self._try(proposal)
        return True

    def _must_stop(self) -> bool:
        if self.examiner.is_swamped:
            self._log.note("the search ended early: the kernel leaves state that breaks later calls")
        return (
            self._clock.interrupted
            or self.examiner.is_swamped
            or (self._settings.until_red and self._log.is_red)
        )

    def _try(self, proposal: Proposal) -> None:
        if proposal.is_question:
            proposal.run(self.executor)
            return
        if (case := proposal.case if proposal.is_exact else self._steered(proposal.case)) is None:
            return
        trial, judged = replace(proposal, case=case).run(self.executor), self._log.judged
        self._log.count(trial)
        self._clock.judged += self._log.judged - judged
        if trial.passed:
            self.examiner.regions.passed(case)
        elif trial.symptom is not None:
            self.examiner.examine(trial)
        other = with_random_weights(self._log, trial)
        is_open = other is not None and self.examiner.regions.steer(other) is other
        if other is not None and is_open and self.executor.trial(other, trial.budget).symptom:
            self._try(Proposal(other, trial.budget))

    def _steered(self, wanted: Case) -> Case | None:
        """Away from the known faults. None where the space rules it out, or nothing new is left of it."""
        log, rules = self._log, self._log.rules
        if not rules.admits(wanted):
            return None
        case = self.examiner.regions.steer(wanted)
        if case is wanted or log.baseline is None:
            return case
        is_extreme = reach_of(rules, wanted) is Reach.EXTREME
        if is_extreme or wanted.dims == rules.nominal:
            case = replace(case, dims=wanted.dims, values=wanted.values if is_extreme else case.values)
        is_new = case == wanted or set(case.differences(log.baseline.case)) - {Factor("grads")}
        return case if is_new and rules.admits(case) else None
