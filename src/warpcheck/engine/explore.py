"""Explores one variant of one target: saved failures, the baseline, the plan, then mixed cases."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from warpcheck.engine import coverage
from warpcheck.engine.baseline import BaselineSearch, find_baseline
from warpcheck.engine.bases import Bases, Planned, Step
from warpcheck.engine.factors import full_menu
from warpcheck.engine.mixed import mixed_cases
from warpcheck.engine.plan import SANITIZED_CASES, Plan
from warpcheck.engine.regions import Regions
from warpcheck.engine.verdicts import conclude, explain_missing_baseline
from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.reach import reach_of
from warpcheck.model.budget import Budget
from warpcheck.model.case import UPSTREAM, Case, Factor
from warpcheck.model.outcome import Outcome, Status
from warpcheck.model.result import Result
from warpcheck.model.settings import DEFAULT_CASES, Settings
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.triage.claims import SharedCrashes
from warpcheck.triage.findings import Investigator

_MOST_CASES_IN_ONE_PART = 500
_ATTEMPTS_PER_JUDGED_CASE = 4
# Each costs a new worker, and the kernel has a finding for them already.
_MOST_LEFTOVERS = 16
_MOST_STRAYS = 8
# Nearly every mixed case of a Triton kernel compiles it again, which takes a second or more.
_CASES_WHEN_COMPILING = 280


@dataclass
class Explorer:
    investigator: Investigator
    result: Result
    variant: str
    share: float
    """This variant's part of the cases."""

    def __post_init__(self) -> None:
        self._runner = self.investigator.runner
        self._settings: Settings = self.investigator.settings
        self._rules = self._runner.rules
        self._excused = coverage.excused_probes(self.investigator.subject.target, self._settings)
        self._judged = 0
        self._counted: set[str] = set()
        self._mild_kinds: set[object] = set()

    def explore(self, still_failing: Iterable[tuple[Case, Outcome, Budget]]) -> None:
        rules, settings = self._rules, self._settings
        seed = derive_seed(settings.seed, self.variant) % 10**6
        nominal = Case(dims=rules.nominal, dtype=rules.dtypes[0], variant=self.variant, seed=seed)
        self._runner.clock.stage = "searching"
        shared = SharedCrashes(settings.claims, self.investigator.address, self.variant, self._runner)
        with closing(shared):
            search = find_baseline(self._runner, nominal, shared.join)
        if search.baseline is None:
            if settings.leads:
                for case, outcome, _ in search.tried.values():
                    self._count(case, outcome)
                explain_missing_baseline(self.investigator, self.result, search, still_failing)
            return
        self.investigator.baseline = self._baseline = search.baseline
        self.investigator.insisted = frozenset(search.insisted)
        self._regions = Regions(search.baseline)
        self._runner.has_known_fault = self._regions.rule_out
        for case, outcome, budget in still_failing:
            self._handle_failure(case, outcome, budget)
        if settings.leads:
            self._report_backward(search.backward_failures)
        bases = Bases(self._runner, nominal, search.baseline, search.insisted)
        menu = full_menu(self._runner, search.baseline, self._excused)
        self._run_plan(Plan(self._runner, bases, menu), search)
        self._pursue_stray_failures()
        coverage.note_probes_not_run(self.result.tally, menu.get(Factor("probe"), ()), self._excused)
        if settings.leads:
            conclude(self.investigator, self.result, search, nominal, self._excused)

    def _report_backward(self, failures: list[tuple[Case, Outcome, Budget]]) -> None:
        """Where gradients fail at every size, a stray access at one must not hide wrong values at another."""
        by_kind: dict[Kind, tuple[Case, Outcome, Budget]] = {}
        for case, outcome, budget in failures:
            if outcome.symptom is not None and outcome.symptom.kind in (Kind.OUT_OF_BOUNDS, Kind.GRADIENT):
                by_kind.setdefault(outcome.symptom.kind, (case, outcome, budget))
        for failure in by_kind.values() if len(by_kind) > 1 else ():
            self.investigator.investigate(*failure, keep_kind=True)

    def _run_plan(self, plan: Plan, search: BaselineSearch) -> None:
        settings = self._settings
        is_limited = settings.cases is not None or settings.budget is not None
        usual = min(DEFAULT_CASES[settings.device], _MOST_CASES_IN_ONE_PART * settings.parts)
        usual = min(usual, _CASES_WHEN_COMPILING) if self._runner.uses_triton else usual
        total = settings.cases or (math.inf if is_limited else usual)
        quota = total * self.share / settings.parts
        plan_quota = quota if is_limited else math.inf
        seed = derive_seed(settings.seed, self.variant, settings.part)
        mixed = mixed_cases(plan, search.breaks, self._regions, seed)
        slow = plan.slow_steps(large="large" not in self._excused, sanitizer="sanitizer" not in self._excused)
        slow = self._own(slow[::-1], from_last=True)[::-1]
        # Its processes take seconds to start, and a short run may never get to them.
        if plan.sanitized in slow and (not is_limited or (settings.cases or 0) >= usual):
            self._runner.pool.prepare_sanitizer(SANITIZED_CASES)
        for step in plan.first_steps() if settings.leads else ():
            for planned in step():
                if not self._runner.clock.interrupted:
                    self._try(*planned)
        steps = [step() for step in self._own(plan.steps())]
        # Round-robin, so that a run which stops early has still touched every factor.
        self._run_all(_round_robin(steps, mixed if is_limited else None), plan_quota)
        for step in slow:
            self._run_all(step(), plan_quota)
        # However little of the budget is left, a failure that has been seen must not end as a pass.
        for case, outcome, budget in search.tried.values() if settings.leads else ():
            if outcome.symptom is not None:
                self._try(case, budget)
        # Cases around a baseline that is itself costly to emulate cost as much.
        least = quota if is_limited else max(quota, self._judged + quota / 4) / self._runner.ordinary.effort
        self._run_all(mixed, least, attempts=_ATTEMPTS_PER_JUDGED_CASE * least)

    def _pursue_stray_failures(self) -> None:
        """A case that only ran to size up another may have failed. That must not end as a pass."""
        line = self._settings.fail_on.distance
        stray = [
            (case, budget)
            for case, budget in self._runner.cases_with([Status.FAILED])
            if case.key not in self._counted
            and self._runner.run(case, budget).failed_badly
            and reach_of(self._rules, case).distance <= line
        ]
        for case, budget in stray[:_MOST_STRAYS]:
            if not self.investigator.is_red and not self._runner.clock.interrupted:
                self._try(case, budget)

    def _own(self, steps: list[Step], *, from_last: bool = False) -> list[Step]:
        part, parts = self._settings.part, self._settings.parts
        # The first part has the nominal size to run, so it comes last in each round.
        return steps[(part - 1) % parts :: parts] if not from_last else steps[parts - 1 - part :: parts]

    def _run_all(self, cases: Iterator[Planned], quota: float, attempts: float = math.inf) -> None:
        while self._judged < quota and attempts > 0 and self._runner.clock.seconds_left > 0:
            if self.investigator.leftovers >= _MOST_LEFTOVERS:
                self._runner.expectations.notes["the search ended early: each call spoils later ones"] = None
                return
            if (planned := next(cases, None)) is None:
                return
            attempts -= 1
            self._try(*planned)

    def _try(self, wanted: Case, budget: Budget) -> None:
        is_extreme = (
            self._rules.allows(wanted.dims, wanted.choices) and reach_of(self._rules, wanted) is Reach.EXTREME
        )
        case = self._regions.steer(wanted, from_refusals=False)
        if is_extreme or wanted.dims == self._rules.nominal:
            case = replace(case, dims=wanted.dims, values=wanted.values if is_extreme else case.values)
        if case != wanted and set(case.differences(self._baseline)) <= {Factor("grads")}:
            return
        outcome = self._runner.run(case, budget)
        self._count(case, outcome)
        if outcome.passed:
            self._regions.passed(case)
        elif outcome.status in (Status.REFUSED, Status.REJECTED):
            self._learn_refusal(case)
        elif outcome.symptom is not None:
            self._handle_failure(case, outcome, budget)
        twin = self._runner.twin_of(case, outcome, budget)
        if twin is not None and self._runner.run(twin, budget).symptom is not None:
            self._try(twin, budget)

    def _count(self, case: Case, outcome: Outcome) -> None:
        if case.key not in self._counted:
            if len(self._counted) < 4096:
                self._counted.add(case.key)
            coverage.count(self.result.tally, self._rules, case, outcome)
            self._judged += outcome.judged
            self._runner.clock.judged = self.result.tally.counts["judged"]

    def _handle_failure(self, case: Case, outcome: Outcome, budget: Budget) -> None:
        assert outcome.symptom is not None
        reach = reach_of(self._rules, case)
        is_ordinary = reach is not Reach.EXTREME and not outcome.symptom.mild
        if outcome.symptom.mild:
            if outcome.symptom.kind in self._mild_kinds:
                return
            self._mild_kinds.add(outcome.symptom.kind)
        is_nearer = all(reach.distance < finding.reach.distance for finding in self.investigator.found)
        # An accepted fault must not swallow a new one, so there each failure is looked into.
        may_be_repeat = self.investigator.is_red or not self.investigator.has_accepted
        for region in self._regions.around(case) if is_ordinary and may_be_repeat and not is_nearer else ():
            alone = replace(self._baseline, seed=case.seed, grads=case.grads)
            for factor in region.factors:
                alone = alone.set(factor, case.get(factor))
            if self._runner.run(alone, budget).failed_badly:
                self._regions.hit(case, region.factors)
                return
        self._runner.clock.stage = "shrinking"
        proof = self.investigator.investigate(case, outcome, budget)
        self._runner.clock.stage = "searching"
        if proof is not None and is_ordinary:
            # A size whose only known fault is accepted stays open to new ones.
            names = {factor.name for factor in proof.needed if factor.group == "dims"}
            about = [finding for finding in self.investigator.found if names & set(finding.involved)]
            if not about or not all(finding.accepted for finding in about):
                self._regions.hit(case, proof.needed)

    def _learn_refusal(self, case: Case) -> None:
        for factor in case.differences(self._baseline):
            if factor.group in ("dtype", "layouts", "choices") and factor.name != UPSTREAM:
                alone = self._runner.run(self._baseline.set(factor, case.get(factor)))
                if alone.status in (Status.REFUSED, Status.REJECTED):
                    self._regions.refused.add((factor, case.get(factor)))
                    return


def _round_robin(steps: list[Iterator[Planned]], filler: Iterator[Planned] | None) -> Iterator[Planned]:
    while steps:
        for step in list(steps):
            if (planned := next(step, None)) is None:
                steps.remove(step)
            else:
                yield planned
        for _ in range(1 + len(steps) // 4 if filler is not None and steps else 0):
            assert filler is not None
            yield next(filler)
