"""Finds what a failing case needs in order to fail, and makes it as small as it can be."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from warpcheck.inputs.reach import elements, reach_of, tensor_sizes
from warpcheck.inputs.sizes import LARGEST_OFFSET, nearest_promised
from warpcheck.model.case import Case, Factor
from warpcheck.model.identity import are_apart, is_same_failure
from warpcheck.model.observation import AFTER_LAUNCH
from warpcheck.model.probes.registry import earlier_of, probe_of
from warpcheck.model.trial import Status, Trial
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.triage.experiments import Experiments, hangs_on_seed
from warpcheck.triage.reducer import Pass, Reducer, by_sizes, lower_all, lower_each, lower_together, reduce

# An error this far above the bound replays on another device.
_PORTABLE_RATIO = 4
_PLAINLY_WRONG = (Kind.MISMATCH, Kind.GRADIENT)
_FEW_SEEDS, _MANY_SEEDS = 3, 6
_CHEAP_ELEMENTS = 16
_MOST_PROMISED_CASES = 6


@dataclass(frozen=True)
class Reduced:
    trial: Trial
    needed: tuple[Factor, ...]
    """The factors that could not be reset to the baseline's without losing the failure."""
    nearest: Case
    """Of the failing cases seen, the one that is nearest to stated use."""


@dataclass(frozen=True)
class Reduction:
    experiments: Experiments
    keep_kind: bool = False
    """Whether a failure of another kind is another fault."""
    least_share: float = 0
    """A smaller error is another fault."""
    own_lines: Callable[[Trial], Collection[object]] = lambda _: ()
    """So is a failure on another path that no passing case takes."""

    def isolate(self, failure: Trial) -> Reduced:
        """Resets each factor to the baseline's value, where the case still fails without it."""
        baseline = self.experiments.baseline
        if baseline is None:
            return Reduced(failure, (), failure.case)
        at_small_sizes = replace(failure.case, dims=baseline.dims)
        if failure.case.dims != baseline.dims:
            failure = self._still_failing(failure, at_small_sizes, (), 1, may_grow_plain=True) or failure
        trial = self._reset(failure, failure.case.differences(baseline), ())
        return Reduced(trial, tuple(trial.case.differences(baseline)), self._nearer(failure.case, trial.case))

    def shrink(self, reduced: Reduced, known_faults: Sequence[Sequence[Factor]] = ()) -> Reduced:
        """Lowers the sizes. `known_faults` holds what other faults need, and it must not slip into those."""
        rules, case, baseline = self.experiments.rules, reduced.trial.case, self.experiments.baseline
        # Each run of these takes many seconds, and a huge case is only just past its limit already.
        if (
            probe_of(case).worker == "sanitizer"
            or max(tensor_sizes(rules, case), default=0) >= LARGEST_OFFSET
        ):
            return reduced
        nearest, path = reduced.nearest, self.own_lines(reduced.trial)

        def predicate(best: Trial, smaller: Case) -> Trial | None:
            nonlocal nearest
            found = self._smaller(reduced.needed, best, smaller)
            if found is not None and path and are_apart(path, self.own_lines(found)):
                return None
            rivals = (each for each in known_faults if each and set(each) < set(reduced.needed))
            if found is None or any(
                self.experiments.fails(self.experiments.only(found.case, each)) for each in rivals
            ):
                return None
            nearest = self._nearer(nearest, found.case)
            return found

        small = reduce(reduced.trial, predicate, self._size_passes(reduced), by_sizes)
        if baseline is None:
            return Reduced(small, (), nearest)
        # What only gave the error more chances to show at the old sizes may not be needed at these.
        plain = self._reset(small, reduced.needed, reduced.needed)
        needed = tuple(factor for factor in reduced.needed if factor in plain.case.differences(baseline))
        if all(factor.group == "dims" for factor in small.case.differences(plain.case)):
            return Reduced(small, needed, nearest)
        return self.shrink(Reduced(plain, needed, self._nearer(nearest, plain.case)), known_faults)

    def adopt(self, reduced: Reduced, case: Case) -> Reduced | None:
        """Takes a case that is known to be small, if it still fails in the same way."""
        trial = self._still_failing(reduced.trial, case, reduced.needed, 1, may_grow_plain=True)
        changes = case.differences(self.experiments.baseline or case)
        needed = tuple(factor for factor in reduced.needed if factor in changes)
        if trial is None or are_apart(self.own_lines(reduced.trial), self.own_lines(trial)):
            return None
        return Reduced(trial, needed, self._nearer(reduced.nearest, case))

    def promote(self, reduced: Reduced, *, only_small: bool) -> Reduced:
        """Looks for the same failure at sizes that the kernel promises."""
        experiments, baseline = self.experiments, self.experiments.baseline
        rules, alone = experiments.rules, replace(reduced.trial.case, earlier=None)
        is_about_sizes = reach_of(rules, replace(alone, dims=rules.nominal)) is Reach.DECLARED
        if reach_of(rules, reduced.nearest) is not Reach.NEARBY or not is_about_sizes or baseline is None:
            return reduced
        # A saved case spells out its probe's earlier call, which has to follow it to other sizes.
        case = alone if reduced.trial.case.earlier == earlier_of(rules, alone) else reduced.trial.case
        budget, nominal = experiments.log.large, replace(baseline, dims=rules.nominal)
        if reduced.trial.kind is Kind.HANG:
            budget = replace(budget, seconds=experiments.budget.seconds)
        for near in filter(
            rules.admits, (replace(case, dims=dims) for dims in self._promised_sizes(reduced))
        ):
            is_small = experiments.is_small(near)
            if not experiments.may_go_on or (
                not is_small and (only_small or probe_of(near).worker == "sanitizer")
            ):
                break
            # The nominal case has run already, with the baseline's seed.
            near = nominal if not is_small and replace(near, seed=baseline.seed) == nominal else near
            trial = experiments.run(near, budget)
            if (
                trial
                and self._is_same(reduced.trial, trial, reduced.needed)
                and reach_of(rules, near) is Reach.DECLARED
            ):
                sizes = {
                    each.name: rules.nominal[each.name] for each in reduced.needed if each.group == "dims"
                }
                if not experiments.fails(self._control(near, reduced.needed).resized(**sizes), budget):
                    experiments.log.mark_examined(trial)
                    return replace(reduced, nearest=near)
            if not is_small:
                break
        return reduced

    def _promised_sizes(self, reduced: Reduced) -> list[dict[str, int]]:
        dims, own = self.experiments.rules.dims, reduced.trial.case.dims
        promised = {name: nearest_promised(dims[name], size) for name, size in own.items()}
        found = [promised]
        for name in (factor.name for factor in reduced.needed if factor.group == "dims"):
            size = dims[name]
            above = [value for value in size.among or () if value > own[name]]
            others = (*above[:1], *above[-1:], size.nominal + 1, size.nominal - 1, size.max or size.nominal)
            found += [promised | {name: nearest_promised(size, value)} for value in others]
        return [each for place, each in enumerate(found) if each not in found[:place]][:_MOST_PROMISED_CASES]

    def _reset(self, trial: Trial, factors: Sequence[Factor], needed: Sequence[Factor]) -> Trial:
        experiments, baseline = self.experiments, self.experiments.baseline
        assert baseline is not None

        def distance(case: Case) -> tuple[int, ...]:
            apart = sum(abs(size - baseline.dims[name]) for name, size in case.dims.items())
            return len(case.differences(baseline)), apart, len(case.grads)

        def predicate(best: Trial, case: Case) -> Trial | None:
            seeds = _MANY_SEEDS if needed or self._is_tiny(case) else _FEW_SEEDS
            return self._still_failing(best, case, needed, seeds, may_grow_plain=True)

        def reset_each(reducer: Reducer) -> None:
            for factor in factors:
                reducer.attempt(experiments.nearest_reset(reducer.case, factor))

        def one_gradient(reducer: Reducer) -> None:
            for name in () if needed else reducer.case.grads:
                reducer.attempt(replace(reducer.case, grads=(name,)))

        return reduce(reduce(trial, predicate, [reset_each], distance), predicate, [one_gradient], distance)

    def _size_passes(self, reduced: Reduced) -> list[Pass]:
        log, rules = self.experiments.log, self.experiments.rules
        triggers = [name for name in rules.dims if Factor("dims", name) in reduced.needed]
        held = {*triggers, *(log.baseline.insisted if log.baseline else ())}
        others = [name for name, size in rules.dims.items() if not size.fixed and name not in held]

        def are_coupled(case: Case, *pair: str) -> bool:
            is_tied = not any(rules.admits(case.resized(**{name: case.dims[name] - 1})) for name in pair)
            return is_tied or set(pair) <= set(triggers) or log.baseline is None

        passes: list[Pass] = [
            partial(lower_each, [*others, *triggers]),
            partial(lower_together, are_coupled, [*others, *triggers]),
        ]
        # On a GPU each step that crashes costs a context, so first try them all in one.
        may_crash = reduced.trial.symptom is not None and reduced.trial.symptom.diagnostics is None
        return (
            [partial(lower_all, others), *passes] if log.settings.device == "cuda" and may_crash else passes
        )

    def _smaller(self, needed: Sequence[Factor], best: Trial, case: Case) -> Trial | None:
        experiments = self.experiments
        if not experiments.may_go_on or not experiments.rules.admits(case) or self._is_refusal(best, case):
            return None
        # A size that is no trigger may only shrink while the triggers stay the cause.
        if needed and not set(case.differences(best.case)) <= set(needed):
            control = self._control(case, needed)
            # Without a control, it could shrink into another fault unnoticed.
            is_lost = not self._can_run(control) and self._can_run(self._control(best.case, needed))
            if is_lost or experiments.fails(control):
                return None
        found = self._still_failing(best, case, needed, _MANY_SEEDS if self._is_tiny(case) else 1)
        if found is None or found.symptom is None or best.symptom is None:
            return None
        return None if found.symptom.ratio < _PORTABLE_RATIO <= best.symptom.ratio else found

    def _is_refusal(self, best: Trial, case: Case) -> bool:
        """Whether the same exception has been a clean refusal, as it would be at this size."""
        log = self.experiments.log
        if log.baseline is not None or best.symptom is None or reach_of(log.rules, case) is Reach.DECLARED:
            return False
        refusals = (each.reason.partition(AFTER_LAUNCH)[0] for each in log if each.status is Status.REFUSED)
        return best.symptom.message.partition(AFTER_LAUNCH)[0] in refusals

    def _still_failing(
        self, best: Trial, case: Case, needed: Sequence[Factor], seeds: int, *, may_grow_plain: bool = False
    ) -> Trial | None:
        for trial in self.experiments.with_seeds(case, seeds if hangs_on_seed(best, case) else 1):
            # Large values can make a plain error look like coarse rounding, until they are reset.
            is_plainer = may_grow_plain and best.kind is Kind.PRECISION and trial.kind in _PLAINLY_WRONG
            if is_plainer or self._is_same(best, trial, needed):
                self.experiments.log.mark_examined(trial)
                return trial
        return None

    def _is_same(self, was: Trial, now: Trial, needed: Sequence[Factor]) -> bool:
        assert was.symptom is not None
        is_extreme = reach_of(self.experiments.rules, was.case) is Reach.EXTREME
        keep_kind = self.keep_kind or is_extreme or self.experiments.baseline is None
        is_as_large = now.symptom is not None and now.symptom.share >= self.least_share
        return is_as_large and is_same_failure(was.symptom, now.symptom, needed, keep_kind=keep_kind)

    def _control(self, case: Case, needed: Sequence[Factor]) -> Case:
        assert self.experiments.baseline is not None
        return replace(self.experiments.reset(case, needed), seed=self.experiments.baseline.seed)

    def _can_run(self, case: Case) -> bool:
        return (trial := self.experiments.run(case)) is not None and trial.status is not Status.REJECTED

    def _is_tiny(self, case: Case) -> bool:
        rules = self.experiments.rules
        return rules.admits(case) and elements(rules, case) <= _CHEAP_ELEMENTS

    def _nearer(self, old: Case, new: Case) -> Case:
        return min(new, old, key=lambda case: reach_of(self.experiments.rules, case).distance)
