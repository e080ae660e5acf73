"""The plan: cases that vary one factor at a time from the anchor, in steps that are shared among parts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from warpcheck.core.case import UPSTREAM, Case, Factor
from warpcheck.core.outcome import Status
from warpcheck.generate.noise import derive_seed
from warpcheck.generate.reach import gradable, other_families, tensor_sizes
from warpcheck.generate.sizes import LARGEST_OFFSET, LAUNCH_LIMIT, ceiling, nearest_promised, sizes_to_try
from warpcheck.generate.strategies import Menu
from warpcheck.probes.registry import CALL_PROBES
from warpcheck.search import pairings
from warpcheck.search.allowance import ONE_LONG_AXIS, Allowance
from warpcheck.search.anchor import towards
from warpcheck.search.runner import Runner

Planned = tuple[Case, Allowance]
Step = Callable[[], Iterator[Planned]]

SANITIZED_CASES = 2
_HUGE_SECONDS = 10
_PILOT_SHARE = 128
_WIDE_ELEMENTS = 2**15
_LONG_SIZES = (4097, 2049, 513, 129)
# Errors that these cause need length: carries that never fade, sums that cancel, ragged chunks.
_LASTING_FAMILIES = ("near-1", "nearer-1", "near-top", "near-0", "large-mean", "uneven", "empty")
# Each new size of a Triton kernel may compile it again.
_SIZES_WHEN_COMPILING = 14


@dataclass
class Plan:
    runner: Runner
    nominal: Case
    anchor: Case
    insisted: set[str]
    menu: Menu

    def first_steps(self) -> list[Step]:
        return [self._bases, self._nominal]

    def steps(self) -> list[Step]:
        free = [name for name, size in self.runner.rules.dims.items() if not size.fixed]
        others = [factor for factor in self.menu if factor.group not in ("dims", "probe")]
        return [
            *(partial(self._sizes, name) for name in free),
            *(partial(self._one_factor, factor) for factor in others),
            self._probes,
            self._two_factors,
            self._empty,
            self._odd_values,
            *(partial(self._long, name) for name in free if name not in self.insisted),
        ]

    def slow_steps(self, *, large: bool, sanitizer: bool) -> list[Step]:
        free = [name for name, size in self.runner.rules.dims.items() if not size.fixed]
        limits = [partial(self._launch_limit, name) for name in free if name not in self.insisted]
        return [
            self._promised,
            *([self.sanitized] if sanitizer else []),
            *([*limits, self._huge] if large else []),
        ]

    @cached_property
    def training(self) -> Case:
        """The anchor with every gradient, which checks the forward pass as well."""
        return replace(self.anchor, grads=gradable(self.runner.rules))

    @cached_property
    def _grown(self) -> list[Case]:
        """Candidates for `aligned`, then for `roomy`."""
        rules, grown = self.runner.rules, []
        free = [name for name, size in rules.dims.items() if not size.fixed and name not in self.insisted]
        # Inner axes come last in a shape, and are the ones that kernels tile.
        in_shapes = [axis for part in rules.tensors.values() for axis in reversed(part.shape) if axis in free]
        for sizes in ((32, 16, 8, 4), (70, 37, 11, 5)):
            case = self.anchor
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
        return self._base(self._grown[0])

    @property
    def roomy(self) -> Case:
        """Odd sizes that span several warps and tiles."""
        return self._base(self._grown[1])

    def _fresh(self, case: Case, allowance: Allowance | None = None, turn: object = 0) -> Planned:
        seed = derive_seed(case.key, turn) % 10**6
        return replace(case, seed=seed), allowance or self.runner.ordinary

    def _bases(self) -> Iterator[Planned]:
        return ((case, self.runner.ordinary) for case in (self.anchor, self.training, *self._grown))

    def _nominal(self) -> Iterator[Planned]:
        yield self.nominal, self.runner.large

    def _promised(self) -> Iterator[Planned]:
        """More of what the kernel is for, at full size."""
        rules = self.runner.rules
        if not self.runner.run(self.nominal, self.runner.large).passed:
            return
        lower = {name: nearest_promised(size, max(size.nominal - 3, 1)) for name, size in rules.dims.items()}
        jittered = replace(self.nominal, dims=towards(rules, self.nominal.dims, lower), grads=gradable(rules))
        others = [replace(self.nominal, dtype=dtype) for dtype in rules.dtypes[1:]]
        yield from (
            self._fresh(case, self.runner.large) for case in (jittered, *others) if case != self.nominal
        )

    def _sizes(self, name: str) -> Iterator[Planned]:
        size, too_large = self.runner.rules.dims[name], LARGEST_OFFSET
        values = sizes_to_try(size)[: _SIZES_WHEN_COMPILING if self.runner.uses_triton else None]
        for turn, value in enumerate(values):
            case = (self.anchor if turn % 4 == 3 else self.training).resized(**{name: value})
            if value < too_large and value != self.anchor.dims[name] and self._allows(case):
                planned = self._fresh(case, self.runner.large if value > _LONG_SIZES[0] else None)
                yield planned
                if self.runner.known_status(*planned) is Status.UNAFFORDABLE:
                    too_large = value

    def _one_factor(self, factor: Factor) -> Iterator[Planned]:
        values = list(self.menu[factor])
        if factor.group == "layouts":
            bases = [self.training, self.aligned]
        else:
            bases = [self.roomy] if factor.group == "values" else [self.training, self.aligned, self.roomy]
        for base in _distinct(bases):
            for value in values:
                case = base.set(factor, value)
                if value == "odd-unit-strides" and factor.name != UPSTREAM:
                    case = self._with_unit_axis(case, factor.name)
                if self._allows(case):
                    yield self._fresh(case)

    def _two_factors(self) -> Iterator[Planned]:
        pairs = (*pairings.option_pairs(self.menu), *pairings.short_dtype_pairs(self.runner.rules, self.menu))
        for first, second in pairs:
            case = (self.aligned if second[0].group == "layouts" else self.roomy).set(*first).set(*second)
            if self._allows(case):
                yield self._fresh(case)

    def _with_unit_axis(self, case: Case, tensor: str) -> Case:
        free = [axis for axis in self.runner.rules.tensors[tensor].shape if axis in case.dims]
        usable = [
            axis for axis in free if axis not in self.insisted and not self.runner.rules.dims[axis].fixed
        ]
        return case.resized(**{usable[0 if case.dims == self.anchor.dims else -1]: 1}) if usable else case

    def _probes(self) -> Iterator[Planned]:
        for base in _distinct([self.training, self.roomy, self.aligned]):
            for name in self.menu.get(Factor("probe"), ()):
                # The seed picks which size changes and in which direction, or the order of the warps.
                turns = {"new-size": 2 * len(base.dims), "warp-order": 2}.get(name, 1)
                for turn in range(turns if base is self.training or turns <= 2 else 1):
                    case, allowance = self._fresh(replace(base, probe=name))
                    yield replace(case, seed=case.seed - case.seed % turns + turn), allowance

    def sanitized(self) -> Iterator[Planned]:
        for base in _distinct([self.training, self.roomy]):
            yield replace(base, probe=CALL_PROBES["sanitizer"].name), self.runner.ordinary

    def _long(self, name: str) -> Iterator[Planned]:
        rules = self.runner.rules
        sizes = (
            min(size, rules.dims[name].max or size)
            for size in _LONG_SIZES
            if size <= ceiling(rules.dims[name])
        )
        if rules.dims[name].min > 1 or rules.dims[name].among:
            sizes = (size for size in _LONG_SIZES if size <= ceiling(rules.dims[name]))
        long = (self.training.resized(**{name: size}) for size in sizes)
        base = next((case for case in long if self.runner.run(case).passed), None)
        changes: list[tuple[Factor, Any]] = [
            (factor, value)
            for factor, values in self.menu.items()
            for value in values
            if (factor.group == "values" and factor.name != UPSTREAM and value in _LASTING_FAMILIES)
            or (factor.group == "dtype" and value != "float64")
        ]
        changes += pairings.options(self.menu)
        cases = (base.set(factor, value) for factor, value in changes if base is not None)
        yield from (self._fresh(case) for case in cases if self._allows(case))

    def _empty(self) -> Iterator[Planned]:
        for name, size in self.runner.rules.dims.items():
            case = self.training.resized(**{name: 0})
            if not size.fixed and self._allows(case) and 0 in tensor_sizes(self.runner.rules, case):
                yield self._fresh(case)

    def _odd_values(self) -> Iterator[Planned]:
        for name in self.runner.rules.tensors:
            for family in other_families(self.runner.rules, name, extreme=True):
                yield self._fresh(self.anchor.set(Factor("values", name), family))

    @cached_property
    def _tiny(self) -> Case:
        case = self.anchor
        for name, size in self.runner.rules.dims.items():
            for value in (1, 2) if not size.fixed and name not in self.insisted else ():
                outcome = self.runner.run(case.resized(**{name: value})) if value < case.dims[name] else None
                if outcome is not None and outcome.passed and outcome.launches != 0:
                    case = case.resized(**{name: value})
        return case

    def _launch_limit(self, name: str) -> Iterator[Planned]:
        size = self.runner.rules.dims[name]
        # A size with a stated limit is often a block's size in Triton, and may take hours to compile.
        if self.runner.uses_triton and (size.max or size.among) and not size.promises(LAUNCH_LIMIT):
            return
        # Only an axis whose cost is linear is worth taking this far.
        allowance = self.runner.ordinary.at_least(ONE_LONG_AXIS)
        allowance = replace(allowance, seconds=self.runner.large.seconds, may_tile=self.runner.large.may_tile)
        # The backward pass has grids of its own.
        backward = [(LAUNCH_LIMIT + 1, self.training.grads)] if self.training.grads else []
        for value, grads in [(LAUNCH_LIMIT + 1, ()), (LAUNCH_LIMIT, ()), *backward]:
            dims = towards(self.runner.rules, self._tiny.dims, {name: value})
            planned = self._fresh(replace(self._tiny, dims=dims, grads=grads), allowance)
            yield planned
            if self.runner.known_status(*planned) is not Status.PASSED:
                return

    def _huge(self) -> Iterator[Planned]:
        rules, runner = self.runner.rules, self.runner
        # The more that one slice holds, the fewer blocks a kernel needs, and the sooner it ends.
        base = replace(self.aligned, grads=(), dtype=min(rules.dtypes, key=lambda name: "16" not in name))
        for name in base.dims if runner.large.may_tile else ():
            if runner.tiles.axes(name, self.anchor, runner.large) is not None:
                per_slice = max(tensor_sizes(rules, base.resized(**{name: 2**20}))) >> 20
                size = LARGEST_OFFSET // max(per_slice, 1) + 64
                if self._would_end_soon(base.resized(**{name: size // _PILOT_SHARE + 1})):
                    yield self._fresh(base.resized(**{name: size}), runner.large)
                return

    def _would_end_soon(self, pilot: Case) -> bool:
        """Judged from a small share of the huge case. Its first run also pays for plans and memory."""
        tiled = replace(self.runner.large, inputs=self.runner.ordinary.inputs)
        for _ in range(2):
            outcome = self.runner.run(pilot, tiled, again=True)
        if outcome.passed and self.runner.last_reply.seconds * _PILOT_SHARE > _HUGE_SECONDS:
            self.runner.expectations.notes[
                "more than 2^31 elements were not tried: that would take too long"
            ] = None
            return False
        return outcome.passed

    def _allows(self, case: Case) -> bool:
        return self.runner.rules.allows(case.dims, case.choices)


def _distinct(cases: Iterable[Case]) -> list[Case]:
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.key, case)
    return list(first.values())
