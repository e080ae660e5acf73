"""The plan: cases that vary one factor at a time from the baseline, in steps that are shared among parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from warpcheck.engine import pairings
from warpcheck.engine.baseline import towards
from warpcheck.engine.bases import Bases, Planned, Step
from warpcheck.engine.extremes import Extremes
from warpcheck.execution.probes.registry import CALL_PROBES
from warpcheck.execution.runner import Runner
from warpcheck.inputs.reach import gradable
from warpcheck.inputs.sizes import LARGEST_OFFSET, ceiling, nearest_promised, sizes_to_try
from warpcheck.inputs.strategies import Menu
from warpcheck.model.case import UPSTREAM, Case, Factor
from warpcheck.model.outcome import Status

SANITIZED_CASES = 2
_LARGE_TILE = 128
_LONG_SIZES = (4097, 2049, 513, 129)
_VERY_LONG = 16_385
# Errors that these cause need length: carries that never fade, sums that cancel, ragged chunks.
_LASTING_FAMILIES = ("near-1", "nearer-1", "near-top", "near-0", "large-mean", "uneven", "empty")
# Each new size of a Triton kernel may compile it again.
_SIZES_WHEN_COMPILING = 14


@dataclass
class Plan:
    runner: Runner
    bases: Bases
    menu: Menu

    def first_steps(self) -> list[Step]:
        return [self._bases, self._nominal]

    def steps(self) -> list[Step]:
        varied = [name for name, size in self.runner.rules.dims.items() if not size.fixed]
        others = [factor for factor in self.menu if factor.group not in ("dims", "probe")]
        return [
            *(partial(self._sizes, name) for name in varied),
            *(partial(self._one_factor, factor) for factor in others),
            *(partial(self._probe, name) for name in self.menu.get(Factor("probe"), ())),
            self._two_factors,
            self._large_tiles,
            *Extremes(self.runner, self.bases).quick_steps(),
            *(partial(self._long, name) for name in self.bases.free),
            self._very_long,
        ]

    def slow_steps(self, *, large: bool, sanitizer: bool) -> list[Step]:
        extremes = Extremes(self.runner, self.bases).large_steps() if large else []
        return [self._promised, *([self.sanitized] if sanitizer else []), *extremes]

    def _bases(self) -> Iterator[Planned]:
        return (
            (case, self.runner.ordinary)
            for case in (self.bases.baseline, self.bases.training, *self.bases.grown)
        )

    def _nominal(self) -> Iterator[Planned]:
        yield self.bases.nominal, self.runner.large

    def _promised(self) -> Iterator[Planned]:
        """More of what the kernel is for, at full size."""
        rules = self.runner.rules
        if not self.runner.run(self.bases.nominal, self.runner.large).passed:
            return
        lower = {name: nearest_promised(size, max(size.nominal - 3, 1)) for name, size in rules.dims.items()}
        jittered = replace(
            self.bases.nominal, dims=towards(rules, self.bases.nominal.dims, lower), grads=gradable(rules)
        )
        others = [replace(self.bases.nominal, dtype=dtype) for dtype in rules.dtypes[1:]]
        yield from (
            self.bases.fresh(case, self.runner.large)
            for case in (jittered, *others)
            if case != self.bases.nominal
        )

    def _sizes(self, name: str) -> Iterator[Planned]:
        size, too_large = self.runner.rules.dims[name], LARGEST_OFFSET
        values = sizes_to_try(size)[: _SIZES_WHEN_COMPILING if self.runner.uses_triton else None]
        for turn, wanted in enumerate(values):
            base = self.bases.baseline if turn % 4 == 3 else self.bases.training
            case = self.bases.with_size(base, name, wanted)
            value = case.dims[name]
            if value < too_large and value != self.bases.baseline.dims[name] and self.bases.allows(case):
                planned = self.bases.fresh(case, self.runner.large if value > _LONG_SIZES[0] else None)
                yield planned
                if self.runner.known_status(*planned) is Status.UNAFFORDABLE:
                    too_large = value

    def _one_factor(self, factor: Factor) -> Iterator[Planned]:
        values = list(self.menu[factor])
        if factor.group == "layouts":
            bases = [self.bases.training, self.bases.aligned]
        else:
            bases = (
                [self.bases.roomy]
                if factor.group == "values"
                else [self.bases.training, self.bases.aligned, self.bases.roomy]
            )
        for base in _distinct(bases):
            for value in values:
                case = base.set(factor, value)
                if value == "odd-unit-strides" and factor.name != UPSTREAM:
                    case = self._with_unit_axis(case, factor.name)
                if self.bases.allows(case):
                    yield self.bases.fresh(case)

    def _two_factors(self) -> Iterator[Planned]:
        pairs = (*pairings.option_pairs(self.menu), *pairings.short_dtype_pairs(self.runner.rules, self.menu))
        for first, second in pairs:
            case = (
                (self.bases.aligned if second[0].group == "layouts" else self.bases.roomy)
                .set(*first)
                .set(*second)
            )
            if self.bases.allows(case):
                yield self.bases.fresh(case)

    def _large_tiles(self) -> Iterator[Planned]:
        """Several long axes at once: kernels switch to their large tiles only then."""
        runner, nominal = self.runner, self.bases.nominal.dims
        long = [name for name in self.bases.free if nominal[name] > _LARGE_TILE // 2]
        names = sorted(long, key=nominal.__getitem__)[-3:]
        half = _LARGE_TILE // 2 + 1
        choices = ((_LARGE_TILE + 1, runner.ordinary), (half, runner.ordinary), (half, runner.large))
        for size, budget in choices if len(names) > 1 else ():
            dims = towards(runner.rules, self.bases.baseline.dims, dict.fromkeys(names, size))
            case, _ = planned = self.bases.fresh(replace(self.bases.training, dims=dims), budget)
            yield planned
            if runner.known_status(*planned) is Status.PASSED and "race" in self.menu.get(
                Factor("probe"), ()
            ):
                yield replace(case, probe="race"), budget
            if runner.known_status(*planned) is not Status.UNAFFORDABLE:
                return

    def _very_long(self) -> Iterator[Planned]:
        """Kernels split an axis among blocks only here, and at the launch limit the others are 1."""
        for name in self.bases.free:
            size, case = self.runner.rules.dims[name], self.bases.baseline.resized(**{name: _VERY_LONG})
            # An unpromised size of a Triton kernel may be its block's, and take minutes to compile.
            is_open = size.max is None and len(size.among or ()) <= 1 and not self.runner.uses_triton
            if (size.promises(_VERY_LONG) or is_open) and self.bases.allows(case):
                yield self.bases.fresh(case)

    def _with_unit_axis(self, case: Case, tensor: str) -> Case:
        free = [axis for axis in self.runner.rules.tensors[tensor].shape if axis in case.dims]
        usable = [
            axis
            for axis in free
            if axis not in self.bases.insisted and not self.runner.rules.dims[axis].fixed
        ]
        return (
            case.resized(**{usable[0 if case.dims == self.bases.baseline.dims else -1]: 1})
            if usable
            else case
        )

    def _probe(self, name: str) -> Iterator[Planned]:
        for base in _distinct([self.bases.training, self.bases.roomy, self.bases.aligned]):
            # The seed picks which size changes and in which direction, or the order of the warps.
            turns = {"new-size": 2 * len(base.dims), "warp-order": 2}.get(name, 1)
            for turn in range(turns if base is self.bases.training or turns <= 2 else 1):
                case, budget = self.bases.fresh(replace(base, probe=name))
                yield replace(case, seed=case.seed - case.seed % turns + turn), budget

    def sanitized(self) -> Iterator[Planned]:
        for base in _distinct([self.bases.training, self.bases.roomy]):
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
        long = (self.bases.training.resized(**{name: size}) for size in sizes)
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
        yield from (self.bases.fresh(case) for case in cases if self.bases.allows(case))


def _distinct(cases: Iterable[Case]) -> list[Case]:
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.key, case)
    return list(first.values())
