"""Steers the search away from faults that it has found."""

from dataclasses import dataclass, field
from typing import Any

from warpcheck.model.case import Case, Factor

# After this many failures in a row, a fault is taken to hold wherever its factors leave the baseline.
_HITS_TO_CLOSE = 3


@dataclass
class Region:
    factors: tuple[Factor, ...]
    failing: set[tuple[Any, ...]] = field(default_factory=set)
    passing: set[tuple[Any, ...]] = field(default_factory=set)
    hits_in_a_row: int = 0

    def point(self, case: Case) -> tuple[Any, ...]:
        return tuple(case.get(factor) for factor in self.factors)

    def rules_out(self, case: Case) -> bool:
        point = self.point(case)
        return point in self.failing or (self.hits_in_a_row >= _HITS_TO_CLOSE and point not in self.passing)


class Regions:
    def __init__(self, baseline: Case) -> None:
        self._baseline = baseline
        self._regions: dict[tuple[frozenset[Factor], str | None], Region] = {}

    def around(self, case: Case) -> list[Region]:
        """The known regions whose factors all differ from the baseline's in `case`."""
        changed = set(case.differences(self._baseline))
        return [
            region
            for (factors, probe), region in self._regions.items()
            if factors <= changed and probe in (None, case.probe)
        ]

    def hit(self, case: Case, factors: tuple[Factor, ...]) -> None:
        if factors:
            # Each probe looks for its own faults, so one that fails says nothing about another.
            probe = case.probe if Factor("probe") in factors else None
            region = self._regions.setdefault((frozenset(factors), probe), Region(factors))
            region.failing.add(region.point(case))
            region.hits_in_a_row += 1

    def passed(self, case: Case) -> None:
        for region in self.around(case):
            if region.point(case) not in region.passing:
                region.passing.add(region.point(case))
                region.hits_in_a_row = 0

    def steer(self, case: Case) -> Case:
        """`case`, with as few factors reset to the baseline's as take it out of every known region."""
        while blocking := [region for region in self.around(case) if region.rules_out(case)]:
            factors = blocking[0].factors
            factor = factors[case.seed % len(factors)]
            case = case.set(factor, self._baseline.get(factor))
        return case
