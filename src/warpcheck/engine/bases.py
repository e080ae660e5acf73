"""The passing cases that the plan varies: the baseline, and a few of other sizes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from warpcheck.engine.baseline import towards
from warpcheck.execution.runner import Runner
from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.reach import gradable
from warpcheck.inputs.sizes import nearest_promised
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case

Planned = tuple[Case, Budget]
Step = Callable[[], Iterator[Planned]]

_WIDE_ELEMENTS = 2**15
_MOST_FOLLOWERS = 2


@dataclass
class Bases:
    runner: Runner
    nominal: Case
    baseline: Case
    insisted: set[str]

    @property
    def free(self) -> list[str]:
        """The sizes that can leave the baseline's values."""
        dims = self.runner.rules.dims
        return [name for name, size in dims.items() if not size.fixed and name not in self.insisted]

    @cached_property
    def training(self) -> Case:
        """The baseline with every gradient, which checks the forward pass as well."""
        return replace(self.baseline, grads=gradable(self.runner.rules))

    @cached_property
    def grown(self) -> list[Case]:
        """Candidates for `aligned`, then for `roomy`."""
        rules, grown = self.runner.rules, []
        # Inner axes come last in a shape, and are the ones that kernels tile.
        in_shapes = [
            axis for part in rules.tensors.values() for axis in reversed(part.shape) if axis in self.free
        ]
        for sizes in ((32, 16, 8, 4), (70, 37, 11, 5)):
            case = self.baseline
            for place, name in enumerate(dict.fromkeys(in_shapes)):
                size, wanted = rules.dims[name], sizes[min(place, len(sizes) - 1)]
                if size.promises(case.dims[name]) and size.among != (size.nominal,):
                    wanted = nearest_promised(size, wanted)
                larger = replace(case, dims=towards(rules, case.dims, {name: max(wanted, case.dims[name])}))
                case = larger if self.runner.elements(larger) <= _WIDE_ELEMENTS else case
            grown.append(case)
        return grown

    def _base(self, grown: Case) -> Case:
        outcome = self.runner.run(grown)
        return replace(grown, grads=self.training.grads) if outcome.passed else self.training

    @property
    def aligned(self) -> Case:
        """Round sizes, at which kernels take their vectorized paths."""
        return self._base(self.grown[0])

    @property
    def roomy(self) -> Case:
        """Odd sizes that span several warps and tiles."""
        return self._base(self.grown[1])

    @cached_property
    def tiny(self) -> Case:
        case = self.baseline
        for name, size in self.runner.rules.dims.items():
            for value in (1, 2) if not size.fixed and name not in self.insisted else ():
                outcome = self.runner.run(case.resized(**{name: value})) if value < case.dims[name] else None
                if outcome is not None and outcome.passed and outcome.launches != 0:
                    case = case.resized(**{name: value})
        return case

    def with_size(self, case: Case, name: str, wanted: int) -> Case:
        """`case` with this size at or near `wanted`. Where the space allows neither, others grow with it."""
        exact = case.resized(**{name: wanted})
        if self.allows(exact):
            return exact
        near = replace(case, dims=towards(self.runner.rules, case.dims, {name: wanted}))
        if wanted <= near.dims[name] < 2 * wanted and near != case:
            return near
        # In proportion, and to whole multiples, as channels must follow their number of groups.
        own, others = max(case.dims[name], 1), [other for other in self.free if other != name]
        grown = (
            exact.resized(**{other: wanted * math.ceil(case.dims[other] / own) for other in followers})
            for count in range(1, _MOST_FOLLOWERS + 1)
            for followers in combinations(others, count)
        )
        return next(filter(self.allows, grown), exact)

    def fresh(self, case: Case, budget: Budget | None = None) -> Planned:
        """With a seed of its own."""
        seed = derive_seed(case.key, 0) % 10**6
        return replace(case, seed=seed), budget or self.runner.ordinary

    def allows(self, case: Case) -> bool:
        return self.runner.rules.allows(case.dims, case.choices)
