"""Finds the baseline: a small passing case, from which everything else is varied.

Some kernels are right at one size only, and their other faults hide behind that one. So the baseline stays
at the nominal value of each size that the kernel insists on.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations, cycle, islice

from warpcheck.engine.phases.base import Phase, Proposal, Series, When, ask
from warpcheck.engine.plan import Plan
from warpcheck.execution.log import Baseline, Log
from warpcheck.inputs.reach import elements, gradable, reach_of
from warpcheck.inputs.sizes import nearest_promised, towards
from warpcheck.model.budget import CONSTANT_AXES, HEAVY_INPUTS, NETWORK, Budget, Cost
from warpcheck.model.case import Case
from warpcheck.model.space import Rules
from warpcheck.model.trial import Status, Trial
from warpcheck.model.vocabulary import Reach

# All above 1 and mostly different, so that a swapped or ignored axis shows.
_SMALL_SIZES = (3, 5, 7, 4, 6)
_ROUND_SIZES = (8, 16, 32, 64, 128, 256)
_CHEAP_ELEMENTS = 2**12
_MOST_SUBSETS = 64
_MOST_KERNEL_RUNS, _MOST_LARGE_RUNS = 40, 8
_HEADROOM = 4


def candidates(rules: Rules, start: Case) -> Iterator[Case]:
    small = _small_sizes(rules)

    def near(wanted: Mapping[str, int]) -> Case:
        return replace(start, dims=towards(rules, rules.nominal, wanted))

    promised = near({name: nearest_promised(rules.dims[name], value) for name, value in small.items()})
    if elements(rules, promised) <= _CHEAP_ELEMENTS and max(promised.dims.values(), default=0) <= 16:
        yield promised
    yield near(small)
    yield promised
    rounded = [near({name: min(size, rules.dims[name].nominal) for name in small}) for size in _ROUND_SIZES]
    lowered = [name for name in small if small[name] < rules.dims[name].nominal]
    # Few sizes lowered and few sizes kept come first, since there may be too many subsets to try.
    counts = sorted(range(1, len(lowered)), key=lambda count: min(count, len(lowered) - count))
    subsets = islice((names for count in counts for names in combinations(lowered, count)), _MOST_SUBSETS)
    mixed = [near({name: small[name] for name in names}) for names in subsets]
    # A problem's kernel often takes for granted the sizes that all its listed cases share.
    varied = [name for name in small if len({case.dims[name] for case in rules.listed}) > 1]
    tiled = [
        near(_whole_tiles(rules, names, tile))
        for names in (varied, list(small))
        for tile in _ROUND_SIZES[-3:]
        if names
    ]
    for cases in ([*rounded, *tiled] if varied else [], [*rounded, *mixed, *tiled]):
        yield from sorted(cases, key=lambda case: elements(rules, case))
    yield start


def _whole_tiles(rules: Rules, names: Iterable[str], tile: int) -> dict[str, int]:
    """A size that is nominally under a tile is taken for a count, as of heads or experts, and kept cheap."""
    nominal = rules.nominal
    return {name: tile if nominal[name] >= tile else min(nominal[name], 2) for name in names}


def _small_sizes(rules: Rules) -> dict[str, int]:
    free = [name for name, size in rules.dims.items() if not size.fixed]
    return {name: min(value, rules.dims[name].nominal) for name, value in zip(free, cycle(_SMALL_SIZES))}


def _search(log: Log) -> Series:
    """The baseline has no gradients, but passes with them if any case does."""
    yield from _settle(log, log.nominal)
    if log.baseline is None:
        # A sample is no baseline, but it can show that the kernel fails where it must not.
        if not any(trial.failed_badly and reach_of(log.rules, trial.case) is Reach.DECLARED for trial in log):
            yield from ask(log, log.nominal, log.large)
        return
    if grads := gradable(log.rules):
        trained = yield from ask(log, Plan(log).training)
        if trained.failed_badly or trained.status is Status.REFUSED:
            yield from _settle(log, replace(log.nominal, grads=grads))
    # A plan reads these, and the backward pass may have autotuned kernels of its own.
    plan = Plan(log)
    for case in (*plan.grown, *([plan.training] if grads else [])):
        yield from ask(log, case)


def _settle(log: Log, nominal: Case) -> Series:
    found = yield from _find_passing(log, nominal)
    if found is None:
        return
    insisted, breaks = set(), set()
    forward = log.baseline.insisted if log.baseline else frozenset()
    for name, small in _small_sizes(log.rules).items():
        for size in (size for size in (small, *_ROUND_SIZES[:4]) if small <= size < found.case.dims[name]):
            smaller = replace(found.case, dims=towards(log.rules, found.case.dims, {name: size}))
            if smaller == found.case:
                continue
            trial = yield from ask(log, smaller, found.budget)
            if trial.is_right and (trial.launches != 0 or found.launches == 0):
                found = trial
                insisted.discard(name)
                breaks.discard(name)
                break
            # A size that only the backward pass refuses must stay free for the forward pass.
            is_only_backward = nominal.grads and trial.status is Status.REFUSED and name not in forward
            if trial.status is not Status.REJECTED and not is_only_backward:
                insisted.add(name)
            if trial.failed_badly:
                breaks.add(name)
    room = yield from _room_around(log, found)
    ordinary, large = log.ordinary.at_least(room), log.large.at_least(room)
    trial = yield from ask(log, replace(found.case, grads=()), ordinary)
    log.baseline = Baseline(trial, frozenset(insisted), frozenset(breaks), ordinary, large)


def _find_passing(log: Log, nominal: Case) -> Generator[Proposal, None, Trial | None]:
    tried: dict[str, Trial] = {}
    for budget, runs_left in _rounds(log, tried):
        for case in candidates(log.rules, nominal):
            before = tried.get(case.key)
            is_settled = before and (before.budget == budget or before.status is not Status.UNAFFORDABLE)
            if is_settled or (runs_left <= 0 and case is not nominal):
                continue
            trial = tried[case.key] = yield from ask(log, case, budget)
            runs_left -= bool(trial.shapes)
            if trial.is_right and (trial.launches != 0 or not log.traits.has_compiled_code):
                return trial
    # A kernel that only ever falls back, or whose output says nothing here, can still be explored.
    usable = [trial for trial in tried.values() if trial.is_right or trial.status is Status.VACUOUS]
    has_failed = any(trial.failed_badly for trial in tried.values())
    return None if has_failed else max(usable, key=lambda trial: trial.judged, default=None)


def _rounds(log: Log, tried: Mapping[str, Trial]) -> Iterator[tuple[Budget, int]]:
    yield log.ordinary, _MOST_KERNEL_RUNS
    large = replace(log.large, may_sample=False)
    # Use the budget for whole networks only if no smaller case ran.
    if all(trial.status in (Status.REJECTED, Status.UNAFFORDABLE) for trial in tried.values()):
        smallest = min(elements(log.rules, trial.case) for trial in tried.values())
        yield large.at_least(CONSTANT_AXES if smallest > NETWORK.inputs else NETWORK), _MOST_LARGE_RUNS
    else:
        # Plain PyTorch has no tiles to fill, so only the nominal size could still suit it.
        has_failed = any(trial.failed_badly for trial in tried.values())
        yield large, 0 if has_failed and not log.traits.has_compiled_code else _MOST_LARGE_RUNS


def _room_around(log: Log, found: Trial) -> Generator[Proposal, None, Budget]:
    """Whatever the baseline costs, the cases around it must be affordable."""
    effort = 1
    while effort < found.budget.effort:
        trial = yield from ask(log, found.case, replace(found.budget, effort=effort))
        if trial.status is not Status.UNAFFORDABLE:
            break
        effort *= 2
    cost = found.cost or log.ordinary
    return Budget(
        inputs=_HEADROOM * cost.inputs,
        weights=2 * cost.weights,
        reference=Cost(_HEADROOM * cost.reference.operations, _HEADROOM * cost.reference.elements),
        effort=1 if effort == 1 else 2 * effort,
        seconds=(log.large if cost.inputs > HEAVY_INPUTS else log.ordinary).seconds,
    )


PHASE = Phase(name="baseline", cases=lambda log: [_search(log)], when=When.OPENING)
