"""Reduces a failing trial, given a sort key, a predicate and a list of passes. It knows nothing of faults."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import gcd

from warpcheck.inputs.sizes import EDGES, LAUNCH_LIMIT
from warpcheck.model.case import Case
from warpcheck.model.trial import Trial

SortKey = Callable[[Case], tuple[int, ...]]
Predicate = Callable[[Trial, Case], Trial | None]
"""Given the best trial so far and a candidate, a trial of the candidate that may take its place."""


@dataclass
class Reducer:
    best: Trial
    predicate: Predicate
    key: SortKey

    @property
    def case(self) -> Case:
        return self.best.case

    def attempt(self, case: Case) -> bool:
        found = self.predicate(self.best, case) if self.key(case) < self.key(self.case) else None
        self.best = found or self.best
        return found is not None


Pass = Callable[[Reducer], object]


def reduce(trial: Trial, predicate: Predicate, passes: Sequence[Pass], key: SortKey) -> Trial:
    """Runs the passes in turn, until none finds a case with a lower key."""
    reducer, before = Reducer(trial, predicate, key), None
    while reducer.best is not before:
        before = reducer.best
        for each in passes:
            each(reducer)
    return reducer.best


def by_sizes(case: Case) -> tuple[int, ...]:
    return (sum(case.dims.values()),)


def lower_all(names: Sequence[str], reducer: Reducer) -> None:
    reducer.attempt(reducer.case.resized(**{name: min(reducer.case.dims[name], 1) for name in names}))


def lower_each(names: Sequence[str], reducer: Reducer) -> None:
    """Each size goes to the first edge of a tile at which the case still fails, and is then bisected."""
    for name in names:
        passing = 0
        for size in (*EDGES, LAUNCH_LIMIT, LAUNCH_LIMIT + 1):
            if size >= reducer.case.dims[name] or reducer.attempt(reducer.case.resized(**{name: size})):
                break
            passing = size
        while reducer.case.dims[name] - passing > 1:
            middle = (passing + reducer.case.dims[name]) // 2
            if not reducer.attempt(reducer.case.resized(**{name: middle})):
                passing = middle


def lower_together(
    are_coupled: Callable[[Case, str, str], bool], names: Sequence[str], reducer: Reducer
) -> None:
    """For sizes that must stay equal, or keep their difference or their ratio."""
    for one, other in combinations(names, 2):
        while are_coupled(reducer.case, one, other) and any(
            map(reducer.attempt, _lower(reducer.case, one, other))
        ):
            pass


def _lower(case: Case, one: str, other: str) -> Iterator[Case]:
    first, second = case.dims[one], case.dims[other]
    common = gcd(first, second) or 1
    for step_of_one, step_of_other in dict.fromkeys([(first // common, second // common), (1, 1)]):
        most = min((first - 1) // (step_of_one or 1), (second - 1) // (step_of_other or 1))
        for steps in (2**power for power in reversed(range(max(most, 0).bit_length()))):
            yield case.resized(**{one: first - steps * step_of_one, other: second - steps * step_of_other})
