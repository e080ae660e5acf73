"""Proves what a failing case needs in order to fail, and makes it as small as it can be."""

from dataclasses import dataclass, replace

from warpcheck.execution.probes.registry import earlier_of, probe_of
from warpcheck.execution.runner import Runner
from warpcheck.inputs.reach import gradable, reach_of, tensor_sizes
from warpcheck.inputs.sizes import EDGES, LARGEST_OFFSET, LAUNCH_LIMIT, nearest_promised
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case, Factor
from warpcheck.model.outcome import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind, Reach

# The budget counts ordinary runs. Slow sorts of run count as many.
_BUDGET = 600
_CRASH_COST, _HANG_COST, _LARGE_COST = 4, 40, 60
_HANG_SECONDS = 2
# An error this far above the bound replays on another device.
_CLEAR_RATIO = 4
# Below this, whether a case fails can hang on its seed.
_LUCKY_RATIO = 100
_PLAINLY_WRONG = (Kind.MISMATCH, Kind.GRADIENT)
_FEW_SEEDS, _MANY_SEEDS = 3, 6
_CHEAP_ELEMENTS = 16
_CHEAP_PROMOTIONS = 6
_GRACE_SECONDS = 20
_SIGNS_OF_A_RACE = {Kind.MISMATCH, Kind.GRADIENT, Kind.NON_FINITE, Kind.UNINITIALIZED}


@dataclass
class Shrinker:
    runner: Runner
    baseline: Case | None
    case: Case
    outcome: Outcome
    budget: Budget
    isolated: bool = False
    """Whether each run needs a new worker, because the fault lives in the process's own state."""
    keep_kind: bool = False
    """Whether a failure of another kind is another fault."""
    insisted: frozenset[str] = frozenset()
    """Sizes that the kernel is known to take no smaller than the baseline's."""
    needed: tuple[Factor, ...] = ()
    needs_few_gradients: bool = False
    """Whether it passes when every input requires a gradient."""
    needs_this_order: bool = False
    """Whether it passes when the emulator runs its warps and blocks in reverse."""
    _spent: int = 0

    def __post_init__(self) -> None:
        self._first = self.symptom
        self._is_extreme = reach_of(self.runner.rules, self.case) is Reach.EXTREME
        self.nearest = self.case
        """Of the failing cases seen, the one that is nearest to stated use."""
        if self._first.kind is Kind.HANG and self.budget is self.runner.ordinary:
            self.budget = replace(self.budget, seconds=_HANG_SECONDS)

    @property
    def symptom(self) -> Symptom:
        assert self.outcome.symptom is not None
        return self.outcome.symptom

    def prove(self) -> None:
        """Reset each factor to the baseline's value, and keep those without which the failure goes."""
        baseline = self.baseline
        if baseline is None:
            self.needs_this_order = self._passes_in_reverse()
            return
        if self.case.dims != baseline.dims:
            self._attempt(replace(self.case, dims=baseline.dims))
        while True:
            before = self.case
            for factor in self.case.differences(baseline):
                self._attempt_with_any_seed(self._reset(self.case, factor))
            if self.case is before or self.runner.clock.interrupted:
                break
        self.needed = tuple(self.case.differences(baseline))
        self.needs_this_order = self._passes_in_reverse()
        every = gradable(self.runner.rules)
        if self.case.grads not in ((), every) and self.symptom.ratio >= _LUCKY_RATIO:
            self.needs_few_gradients = self._run(replace(self.case, grads=every), self.budget).passed
        for name in self.case.grads if len(self.case.grads) > 1 else ():
            if self._attempt(replace(self.case, grads=(name,))):
                break

    def shrink(self) -> None:
        rules = self.runner.rules
        # Each run of these takes many seconds, and a huge case is only just past its limit already.
        if probe_of(self.case).worker == "sanitizer" or self._is_just_huge():
            return
        triggers = [name for name in self.case.dims if Factor("dims", name) in self.needed]
        others = [
            name
            for name, size in rules.dims.items()
            if not size.fixed and name not in self.insisted and name not in triggers
        ]
        # On a GPU each step that crashes costs a context, so first try them all in one.
        if self.runner.device == "cuda" and self.symptom.diagnostics is None:
            self._attempt_sizes({name: 1 for name in others if self.case.dims[name] > 1})
        before = None
        while self.case is not before:
            before = self.case
            for name in (*others, *triggers):
                self._walk_down(name)
        # Of two sizes that the fault needed together, one may have come down to the baseline's value.
        differing = self.case.differences(self.baseline) if self.baseline else ()
        self.needed = tuple(factor for factor in self.needed if factor in differing)
        self._drop_lucky_sizes()

    def _drop_lucky_sizes(self) -> None:
        """A size that only gave hard values more chances is no trigger, if the baseline's would do now."""
        for factor in self.needed if self.case.values and self.baseline is not None else ():
            if factor.group == "dims":
                reset = self._reset(self.case, factor)
                seeds = range(
                    _MANY_SEEDS if self.runner.elements(reset) <= self.runner.ordinary.inputs else 1
                )
                outcomes = (self._run(replace(reset, seed=reset.seed + 2 * t), self.budget) for t in seeds)
                if any(map(self._is_same_fault, outcomes)):
                    self.needed = tuple(other for other in self.needed if other != factor)

    def _is_just_huge(self) -> bool:
        return max(tensor_sizes(self.runner.rules, self.case), default=0) >= LARGEST_OFFSET

    def promote(self, *, only_cheap: bool) -> None:
        """Look for the same failure at sizes that the kernel promises."""
        rules, alone = self.runner.rules, replace(self.case, earlier=None)
        # A saved case spells out its probe's earlier call, which has to follow it to other sizes.
        case = alone if self.case.earlier == earlier_of(alone) else self.case
        is_about_sizes = reach_of(rules, replace(alone, dims=rules.nominal)) is Reach.DECLARED
        if self._reach(self.nearest) is not Reach.NEARBY or not is_about_sizes or self.baseline is None:
            return
        promised = {name: nearest_promised(rules.dims[name], size) for name, size in case.dims.items()}
        candidates = [promised]
        for name in (factor.name for factor in self.needed if factor.group == "dims"):
            size = rules.dims[name]
            above = [value for value in size.among or () if value > case.dims[name]]
            others = (*above[:1], *above[-1:], size.nominal + 1, size.nominal - 1, size.max or size.nominal)
            candidates += [promised | {name: nearest_promised(size, value)} for value in others]
        distinct = [dims for place, dims in enumerate(candidates) if dims not in candidates[:place]]
        for dims in distinct[:_CHEAP_PROMOTIONS]:
            near, budget = replace(case, dims=dims), self.runner.large
            is_cheap = self.runner.elements(near) <= self.runner.ordinary.inputs
            if not self._may_go_on() or (
                not is_cheap and (only_cheap or probe_of(near).worker == "sanitizer")
            ):
                return
            # The nominal case has run already, with the baseline's seed.
            if replace(near, seed=self.baseline.seed) == (
                nominal := replace(self.baseline, dims=rules.nominal)
            ):
                near = near if is_cheap else nominal
            if self._first.kind is Kind.HANG:
                budget = replace(budget, seconds=self.budget.seconds)
            is_same_fault = (
                self._is_same_fault(self._run(near, budget)) and self._reach(near) is Reach.DECLARED
            )
            if is_same_fault and not self._run(self._control(near, to=rules.nominal), budget).failed_badly:
                self.nearest = near
                return
            if not is_cheap:
                return

    def adopt(self, case: Case) -> bool:
        return self._attempt(case)

    def _passes_in_reverse(self) -> bool:
        """A race can go wrong in the usual order too, and would then be taken for a fault of size."""
        is_clear = self.symptom.kind in _SIGNS_OF_A_RACE and self.symptom.ratio >= _LUCKY_RATIO
        if self.runner.device != "emulator" or self.case.probe or not is_clear or not self._may_go_on():
            return False
        # An even seed makes the probe reverse the order.
        control = replace(self.case, seed=self.case.seed // 2 * 2)
        in_reverse = self._run(replace(control, probe="warp-order"), self.budget)
        return in_reverse.passed and self._run(control, self.budget).failed_badly

    def _walk_down(self, name: str) -> None:
        passing = 0
        for size in (
            size for size in (*EDGES, LAUNCH_LIMIT, LAUNCH_LIMIT + 1) if size < self.case.dims[name]
        ):
            if self._attempt_sizes({name: size}):
                break
            passing = size
        while self.case.dims[name] - passing > 1 and self._may_go_on():
            middle = (passing + self.case.dims[name]) // 2
            if not self._attempt_sizes({name: middle}):
                passing = middle

    def _attempt_sizes(self, sizes: dict[str, int]) -> bool:
        smaller = self.case.resized(**sizes)
        if not self._may_go_on() or not self.runner.rules.allows(smaller.dims, smaller.choices):
            return False
        # A size that is no trigger may only shrink while the triggers stay the cause.
        has_others = any(Factor("dims", name) not in self.needed for name in sizes)
        needs_control = self.baseline is not None and has_others and self.needed
        if needs_control:
            control = self._run(self._control(smaller), self.budget)
            self._spent += _CRASH_COST * control.failed_badly
            # Without a control, it could shrink into another fault unnoticed.
            is_lost = control.status is Status.REJECTED and self._has_control()
            if control.failed_badly or is_lost:
                return False
        return self._attempt_with_any_seed(smaller, keep_clear=True)

    def _has_control(self) -> bool:
        return self._run(self._control(self.case), self.budget).status is not Status.REJECTED

    def _control(self, case: Case, to: dict[str, int] | None = None) -> Case:
        assert self.baseline is not None
        for factor in self.needed:
            case = (
                case.resized(**{factor.name: to[factor.name]})
                if to and factor.group == "dims"
                else self._reset(case, factor)
            )
        return replace(case, seed=self.baseline.seed)

    def _reset(self, case: Case, factor: Factor) -> Case:
        assert self.baseline is not None
        reset = case.set(factor, self.baseline.get(factor))
        return replace(reset, earlier=None) if factor.group == "probe" else reset

    def _attempt_with_any_seed(self, case: Case, *, keep_clear: bool = False) -> bool:
        """Whether a small error, or one that hard values cause, is above the bound hangs on the seed."""
        is_lucky = self.symptom.ratio < _LUCKY_RATIO or (
            bool(case.values) and self.symptom.diagnostics is not None
        )
        is_cheap = self.runner.elements(case) <= _CHEAP_ELEMENTS
        seeds = (_MANY_SEEDS if is_cheap else 1 if keep_clear else _FEW_SEEDS) if is_lucky else 1
        turns = range(1 if self.runner.elements(case) > self.runner.ordinary.inputs else seeds)
        return any(self._attempt(replace(case, seed=case.seed + 2 * t), keep_clear=keep_clear) for t in turns)

    def _attempt(self, case: Case, *, keep_clear: bool = False) -> bool:
        if self.runner.clock.interrupted:
            return False
        outcome = self._run(case, self.budget)
        # Large values can make a plain error look like coarse rounding, until they are reset.
        if not keep_clear and self._first.kind is Kind.PRECISION and outcome.symptom is not None:
            self._first = outcome.symptom if outcome.symptom.kind in _PLAINLY_WRONG else self._first
        if not self._is_same_fault(outcome) or outcome.symptom is None:
            return False
        if keep_clear and outcome.symptom.ratio < _CLEAR_RATIO <= self.symptom.ratio:
            return False
        self.case, self.outcome = case, outcome
        if self._reach(case).distance <= self._reach(self.nearest).distance:
            self.nearest = case
        return True

    def _is_same_fault(self, outcome: Outcome) -> bool:
        """One fault can crash at one size and give wrong values at another, so the kind may mostly change."""
        symptom, first = outcome.symptom, self._first
        if symptom is None or symptom.mild != first.mild:
            return False
        distinct_kinds = {Kind.ERROR, Kind.INPUT_MODIFIED, Kind.WRONG_OUTPUT}
        # An error that needs hard values is not coarse arithmetic, however small it is.
        if not any(factor.group == "values" for factor in self.needed):
            distinct_kinds.add(Kind.PRECISION)
        is_strict = (
            self._is_extreme or self.baseline is None or bool(distinct_kinds & {symptom.kind, first.kind})
        )
        return symptom.kind is first.kind or not (is_strict or self.keep_kind)

    def _run(self, case: Case, budget: Budget) -> Outcome:
        runner = self.runner
        is_new = runner.known_status(case, budget) is None
        outcome = runner.run_afresh(case, budget) if self.isolated else runner.run(case, budget)
        if is_new and outcome.status is not Status.REJECTED:
            is_hang = outcome.symptom is not None and outcome.symptom.kind is Kind.HANG
            is_large = bool(outcome.shapes) and runner.was_large(case)
            lost_worker = runner.pool.is_fresh
            self._spent += 1 + _CRASH_COST * (lost_worker or self.isolated) + _LARGE_COST * is_large
            self._spent += _HANG_COST * (is_hang and lost_worker)
        return outcome

    def _reach(self, case: Case) -> Reach:
        return reach_of(self.runner.rules, case)

    def _may_go_on(self) -> bool:
        return self._spent < _BUDGET and self.runner.clock.seconds_left > -_GRACE_SECONDS
