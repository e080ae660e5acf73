"""Finds an axis along which a large case can repeat a pattern, so that the reference runs on that alone."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from warpcheck.execution.job import Replication
from warpcheck.execution.workers.replicas import replicate
from warpcheck.inputs.layouts import CONTIGUOUS
from warpcheck.inputs.modules import instantiate, move
from warpcheck.inputs.reach import elements
from warpcheck.inputs.sizes import towards
from warpcheck.inputs.tensors import Call, layout_of, torch_dtype
from warpcheck.model.budget import LARGE, Budget, Cost
from warpcheck.model.case import Case
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.outputs import Outputs, flatten
from warpcheck.oracle.watch import TooCostly, Watch

# Odd primes, so that an offset that wraps at a power of two lands on different values.
_PATTERNS, _LAST_RESORT = (7, 3), 2
_QUICK_ELEMENTS = 2**25
_TEST_PATTERN, _TEST_SIZE = 3, 8
# A long loop is slow on meta tensors, and no quicker on a pattern than on the whole.
_MOST_ON_META = Cost(operations=4000)
_LONG_ENOUGH = 2**20
_CONFIRMING = Budget(inputs=2**26, weights=0, reference=Cost(400_000, 2**30))
_CPU = torch.device("cpu")


class Replicator:
    def __init__(self, expectations: Expectations) -> None:
        self._expectations = expectations
        self._rules = expectations.rules
        self._axes: dict[str, dict[str, int] | None] = {}
        self._independent: set[str] = set()

    def plan(
        self, case: Case, budget: Budget, small: Case | None = None, *, strict: bool = False
    ) -> tuple[Case, Replication] | None:
        """The pattern that stands for `case`, and how to repeat it. `small` is a cheap case to test on.

        A maximum over the axis repeats too, but a pattern says little about it. `strict` rules out such an
        axis, and one that the reference crops or refuses at the full size.
        """
        if case.grads or case.probe or case.layouts or self._rules.is_reshaped(case):
            return None
        if not self._expectations.target.has_reference:
            return None
        # A pattern is tested before it has seats, and with no regard for the memory.
        budget = replace(budget, inputs=min(budget.inputs, LARGE["cuda"].inputs))
        # A repeated tensor is made contiguous.
        laid_out = {name for name in self._rules.tensors if layout_of(self._rules, case, name) != CONTIGUOUS}
        for name in case.dims:
            part = self._pattern(case, name, budget, strict=strict)
            axes = None if part is None else self._axes_of(name, small or part, budget)
            if part is not None and axes is not None and laid_out.isdisjoint(axes):
                replication = Replication(case.dims[name], part.dims[name], axes)
                if not strict or (
                    name in self._independent and self._keeps_shapes(part, replication, budget)
                ):
                    return part, replication
        return None

    def holds(
        self, case: Case, pattern: Case, replication: Replication, budget: Budget, small: Case | None
    ) -> bool:
        """Whether the reference's outputs still repeat nearer to `case` than the small test came.

        They must with this axis long and the others short. They are also tried with the others as they are.
        """
        (name,) = (factor.name for factor in case.differences(pattern))

        def repeats(dims: Mapping[str, int], size: int, limit: Budget) -> bool:
            return (
                self._test(name, replace(case, dims=dims), limit, replication.pattern, size)
                == replication.axes
            )

        free = {
            other: min(size, _TEST_SIZE)
            for other, size in case.dims.items()
            if not self._rules.dims[other].fixed
        }
        short = small.dims if small else towards(self._rules, case.dims, free)
        fitting = budget.inputs * replication.pattern // elements(self._rules, pattern)
        long, wide = (
            towards(self._rules, {**dims, name: replication.size}, {name: min(replication.size, most)})
            for dims, most in ((short, _LONG_ENOUGH), (case.dims, fitting))
        )
        try:
            if elements(self._rules, replace(case, dims=long)) > _CONFIRMING.inputs:
                return False
            if not repeats(long, long[name], budget.at_least(_CONFIRMING)):
                return False
            with suppress(TooCostly):
                return not replication.pattern < wide[name] <= fitting or repeats(wide, wide[name], budget)
        except (Exception, TooCostly):
            return False
        return True

    def _pattern(self, case: Case, name: str, budget: Budget, *, strict: bool) -> Case | None:
        """The longest that is quick, or else the shortest that fits."""
        quick = [(pattern, min(budget.inputs, _QUICK_ELEMENTS)) for pattern in _PATTERNS]
        slow = [(pattern, budget.inputs) for pattern in (*_PATTERNS[::-1], *[_LAST_RESORT] * (not strict))]
        for pattern, most in (*quick, *slow):
            part = case.resized(**{name: pattern})
            is_allowed = pattern < case.dims[name] and self._rules.admits(part)
            if is_allowed and elements(self._rules, part) <= most:
                return part
        return None

    def _axes_of(self, name: str, small: Case, budget: Budget) -> dict[str, int] | None:
        """Where the size `name` is in each argument and output, if repeated slices give repeated outputs."""
        if name not in self._axes:
            try:
                self._axes[name] = self._test(name, small, budget)
            except (Exception, TooCostly):
                self._axes[name] = None
        return self._axes[name]

    def _test(
        self, name: str, small: Case, budget: Budget, short: int = _TEST_PATTERN, long: int = _TEST_SIZE
    ) -> dict[str, int] | None:
        cases = [small.resized(**{name: size}) for size in (short, long)]
        if self._rules.dims[name].fixed or not all(map(self._rules.admits, cases)):
            return None
        pattern, whole = (self._expectations.call(case, budget) for case in cases)
        axes = _grown_axes(dict(pattern.arguments), dict(whole.arguments), short, long)
        has_structure = any(
            self._rules.tensors[each].values.has_structure
            for each in self._rules.tensors.keys() & (axes or {})
        )
        if not axes or has_structure or repr(pattern.init) != repr(whole.init):
            return None
        replicated = {
            n: replicate(v, axes[n], long, _CPU) if n in axes else v for n, v in pattern.arguments.items()
        }
        part, full = self._truth(pattern, {}, budget), self._truth(whole, replicated, budget)
        output_axes = _grown_axes(dict(part), dict(full), short, long)
        if output_axes is None or output_axes.keys() != part.keys():
            return None
        for label, axis in output_axes.items():
            if not _close(replicate(part[label], axis, long, _CPU), full[label]):
                return None
        if (short, long) == (_TEST_PATTERN, _TEST_SIZE) and self._ignores_neighbours(
            pattern, whole, axes | output_axes, budget
        ):
            self._independent.add(name)
        return axes | output_axes

    def _ignores_neighbours(self, pattern: Call, whole: Call, axes: dict[str, int], budget: Budget) -> bool:
        """Whether the first slices, and the last, come out the same without the others."""

        def cut(tensors: Mapping[str, Any], start: int) -> Outputs:
            own = (name for name in tensors if name in axes)
            return {name: tensors[name].narrow(axes[name], start, _TEST_PATTERN).contiguous() for name in own}

        shared = {name: value for name, value in pattern.arguments.items() if name not in axes}
        full = self._truth(whole, shared, budget)
        for start in (0, _TEST_SIZE - _TEST_PATTERN):
            alone = self._truth(pattern, cut(whole.arguments, start), budget)
            if not all(_close(alone[label], among) for label, among in cut(full, start).items()):
                return False
        return True

    def _truth(self, call: Call, changed: Mapping[str, Any], budget: Budget) -> Outputs:
        call = replace(call, arguments={**call.arguments, **changed})
        return self._expectations.expect(call, budget).runs.truth

    def _keeps_shapes(self, pattern: Case, replication: Replication, budget: Budget) -> bool:
        """Whether the reference's outputs grow as the test's did, all the way. Meta tensors can tell."""

        def outputs(size: int) -> dict[str, Any]:
            arguments = {
                name: _hollow(value, replication.axes.get(name), size)
                if isinstance(value, torch.Tensor)
                else value
                for name, value in call.arguments.items()
            }
            with torch.no_grad(), torch.device("meta"):
                model = instantiate(self._expectations.target.reference, *call.init or ())
                move(model, "meta", torch_dtype(pattern.dtype))
                with Watch(_MOST_ON_META, promote=False):
                    return dict(flatten(call.signature.call(model, arguments)))

        try:
            call = self._expectations.call(pattern, budget)
            part, full = outputs(replication.pattern), outputs(replication.size)
        except (Exception, TooCostly):
            return False
        wanted = {label: replication.axes.get(label) for label in part}
        return (
            part.keys() == full.keys()
            and _grown_axes(part, full, replication.pattern, replication.size) == wanted
        )


def _close(one: torch.Tensor, other: torch.Tensor) -> bool:
    return not one.is_complex() and torch.allclose(one, other.to(one.device), rtol=1e-9, atol=1e-12)


def _hollow(like: torch.Tensor, axis: int | None, size: int) -> torch.Tensor:
    shape = [size if place == axis else own for place, own in enumerate(like.shape)]
    return torch.empty(shape, dtype=like.dtype, device="meta")


def _grown_axes(
    pattern: dict[str, object], whole: dict[str, object], before: int, after: int
) -> dict[str, int] | None:
    """None where anything differs in another way than one axis that follows the size."""
    axes = {}
    for name, small in pattern.items():
        large = whole[name]
        if isinstance(small, torch.Tensor) and isinstance(large, torch.Tensor):
            sizes = list(zip(small.shape, large.shape, strict=True))
            grown = [pair for pair in sizes if pair[0] != pair[1]]
            if grown == [(before, after)]:
                axes[name] = sizes.index(grown[0])
            elif grown:
                return None
        elif small != large:
            return None
    return axes
