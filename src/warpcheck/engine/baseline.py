"""Finds the baseline: a small passing case, from which everything else is varied.

Some kernels are right at one size only, and their other faults hide behind that one. So the baseline stays
at the nominal value of each size that the kernel insists on.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations, cycle, islice

from warpcheck.execution.runner import Runner
from warpcheck.inputs.reach import gradable
from warpcheck.inputs.sizes import nearest_promised
from warpcheck.model.budget import NETWORK, Budget, Cost
from warpcheck.model.case import Case
from warpcheck.model.outcome import Outcome, Status
from warpcheck.model.space import Rules

# All above 1 and mostly different, so that a swapped or ignored axis shows.
_SMALL_SIZES = (3, 5, 7, 4, 6)
_ROUND_SIZES = (8, 16, 32, 64, 128, 256)
_CHEAP_ELEMENTS = 2**12
_MOST_SUBSETS = 64
_MOST_KERNEL_RUNS, _MOST_LARGE_RUNS = 40, 8
_HEADROOM = 4


@dataclass
class BaselineSearch:
    baseline: Case | None = None
    insisted: set[str] = field(default_factory=set)
    """The sizes that the kernel would not take smaller."""
    breaks: set[str] = field(default_factory=set)
    """Those of them at which it failed, and did not just refuse."""
    tried: dict[str, tuple[Case, Outcome, Budget]] = field(default_factory=dict)
    has_compiled_code: bool = True
    backward_failures: list[tuple[Case, Outcome, Budget]] = field(default_factory=list)
    """The failures with gradients, where no case passed with them."""


def towards(rules: Rules, dims: Mapping[str, int], wanted: Mapping[str, int]) -> dict[str, int]:
    """`dims`, with each size at or just above its wanted value where the space's conditions let it be."""
    if rules.allows({**dims, **wanted}):
        return {**dims, **wanted}
    moved = dict(dims)
    for name in [*wanted] * 2:
        halvings = (moved[name] >> shift for shift in range(moved[name].bit_length(), 0, -1))
        options = (*range(wanted[name], 2 * wanted[name] + 9), *(v for v in halvings if v >= wanted[name]))
        closer = (v for v in options if abs(v - wanted[name]) < abs(moved[name] - wanted[name]))
        moved[name] = next((v for v in closer if rules.allows(moved | {name: v})), moved[name])
    return moved


def _small_sizes(rules: Rules) -> dict[str, int]:
    free = [name for name, size in rules.dims.items() if not size.fixed]
    return {name: min(value, rules.dims[name].nominal) for name, value in zip(free, cycle(_SMALL_SIZES))}


def candidates(runner: Runner, start: Case) -> Iterator[Case]:
    rules, small = runner.rules, _small_sizes(runner.rules)

    def near(wanted: Mapping[str, int]) -> Case:
        return replace(start, dims=towards(rules, rules.nominal, wanted))

    promised = near({name: nearest_promised(rules.dims[name], value) for name, value in small.items()})
    if runner.elements(promised) <= _CHEAP_ELEMENTS and max(promised.dims.values(), default=0) <= 16:
        yield promised
    yield near(small)
    yield promised
    rounded = [near({name: min(size, rules.dims[name].nominal) for name in small}) for size in _ROUND_SIZES]
    lowered = [name for name in small if small[name] < rules.dims[name].nominal]
    # Few sizes lowered and few sizes kept come first, since there may be too many subsets to try.
    counts = sorted(range(1, len(lowered)), key=lambda count: min(count, len(lowered) - count))
    subsets = islice((names for count in counts for names in combinations(lowered, count)), _MOST_SUBSETS)
    mixed = [near({name: small[name] for name in names}) for names in subsets]
    yield from sorted([*rounded, *mixed], key=runner.elements)
    yield start


def find_baseline(
    runner: Runner, nominal: Case, on_crash: Callable[[], None] = lambda: None
) -> BaselineSearch:
    """The baseline has no gradients, but passes with them if any case does."""
    forward, grads = _find_passing(runner, nominal, on_crash), gradable(runner.rules)
    if forward.baseline is None or not grads:
        return forward
    if not runner.run(replace(forward.baseline, grads=grads)).failed_badly:
        return forward
    backward = _find_passing(runner, replace(nominal, grads=grads), on_crash)
    if backward.baseline is None:
        forward.backward_failures = [entry for entry in backward.tried.values() if entry[1].failed_badly]
        return forward
    runner.replicator.small = replace(backward.baseline, grads=())
    return replace(backward, baseline=runner.replicator.small, tried=forward.tried | backward.tried)


def _find_passing(runner: Runner, nominal: Case, on_crash: Callable[[], None]) -> BaselineSearch:
    search = BaselineSearch()
    for budget, runs_left in _rounds(runner, search):
        for case in candidates(runner, nominal):
            _, before, used = search.tried.get(case.key, (case, None, None))
            if before is not None and (used is budget or before.status is not Status.UNAFFORDABLE):
                continue
            if (runs_left <= 0 and case is not nominal) or runner.clock.interrupted:
                continue
            outcome = runner.run(case, budget)
            search.tried[case.key] = (case, outcome, budget)
            runs_left -= bool(outcome.shapes)
            if outcome.symptom is not None and runner.pool.is_fresh:
                on_crash()
            search.has_compiled_code = runner.last_reply.has_compiled_code
            if _is_baseline(outcome) or (_is_right(outcome) and not search.has_compiled_code):
                return _tightened(runner, search, case, budget)
    # A kernel that only ever falls back, or whose output says nothing here, can still be explored.
    usable = [
        entry for entry in search.tried.values() if _is_right(entry[1]) or entry[1].status is Status.VACUOUS
    ]
    if usable and not any(outcome.failed_badly for _, outcome, _ in search.tried.values()):
        case, _, budget = max(usable, key=lambda entry: entry[1].judged)
        return _tightened(runner, search, case, budget)
    return search


def _rounds(runner: Runner, search: BaselineSearch) -> Iterator[tuple[Budget, int]]:
    yield runner.ordinary, _MOST_KERNEL_RUNS
    # A lone layer would spend a network's budget on outputs of gigabytes.
    unable = (Status.REJECTED, Status.UNAFFORDABLE)
    if all(outcome.status in unable for _, outcome, _ in search.tried.values()):
        yield runner.large.at_least(NETWORK), _MOST_LARGE_RUNS
    else:
        # Plain PyTorch has no tiles to fill, so only the nominal size could still suit it.
        has_failed = any(outcome.failed_badly for _, outcome, _ in search.tried.values())
        yield runner.large, 0 if has_failed and not search.has_compiled_code else _MOST_LARGE_RUNS


def _is_right(outcome: Outcome) -> bool:
    return outcome.judged and not outcome.failed_badly


def _is_baseline(outcome: Outcome) -> bool:
    return _is_right(outcome) and outcome.launches != 0


def _tightened(runner: Runner, search: BaselineSearch, case: Case, budget: Budget) -> BaselineSearch:
    launches = runner.run(case, budget).launches != 0
    for name, small in _small_sizes(runner.rules).items():
        for size in (size for size in (small, *_ROUND_SIZES[:4]) if small <= size < case.dims[name]):
            smaller = replace(case, dims=towards(runner.rules, case.dims, {name: size}))
            if smaller == case or runner.clock.interrupted:
                continue
            outcome = runner.run(smaller, budget)
            search.tried.setdefault(smaller.key, (smaller, outcome, budget))
            if _is_baseline(outcome) or (_is_right(outcome) and not launches):
                case = smaller
                search.insisted.discard(name)
                search.breaks.discard(name)
                break
            if outcome.status is not Status.REJECTED:
                search.insisted.add(name)
            if outcome.failed_badly:
                search.breaks.add(name)
    search.baseline = runner.replicator.small = case
    _make_room(runner, case, budget)
    return search


def _make_room(runner: Runner, baseline: Case, budget: Budget) -> None:
    """Whatever the baseline costs, the cases around it must be affordable."""
    effort = 1
    while runner.run(baseline, replace(budget, effort=effort), again=True).status is Status.UNAFFORDABLE:
        if effort >= budget.effort:
            break
        effort *= 2
    cost = runner.last_cost
    roomy = Budget(
        inputs=_HEADROOM * cost.inputs,
        weights=2 * cost.weights,
        reference=Cost(_HEADROOM * cost.reference.operations, _HEADROOM * cost.reference.elements),
        effort=1 if effort == 1 else 2 * effort,
    )
    runner.ordinary, runner.large = runner.ordinary.at_least(roomy), runner.large.at_least(roomy)
