"""Finds an axis whose slices the reference treats independently, so that a huge case can repeat a block."""

from dataclasses import replace

import torch

from warpcheck.core.case import Case
from warpcheck.generate.reach import tensor_sizes
from warpcheck.oracle.watch import TooCostly
from warpcheck.probes.job import Tiling
from warpcheck.search.allowance import Allowance
from warpcheck.search.expectations import Expectations
from warpcheck.workers.tiling import repeated

# Primes, so that an offset that wraps at a power of two lands on different values.
_BLOCKS = (7, 3, 2)
_QUICK_ELEMENTS = 2**25
_TRIAL_BLOCK, _TRIAL_SIZE = 3, 8


class Tiles:
    def __init__(self, expectations: Expectations) -> None:
        self._expectations = expectations
        self._rules = expectations.rules
        self._axes: dict[str, dict[str, int] | None] = {}
        self.small: Case | None = None
        """A cheap case to make the trial on."""

    def plan(self, case: Case, allowance: Allowance) -> tuple[Case, Tiling] | None:
        """The block that stands for `case`, and how to repeat it."""
        if case.grads or case.probe or case.layouts:
            return None
        for name in case.dims:
            parts = [case.resized(**{name: block}) for block in _BLOCKS if block < case.dims[name]]
            parts = [part for part in parts if self._rules.allows(part.dims, part.choices)]
            fitting = (
                part
                for most in (min(allowance.inputs, _QUICK_ELEMENTS), allowance.inputs)
                for part in (parts if most <= _QUICK_ELEMENTS else parts[::-1])
                if sum(tensor_sizes(self._rules, part)) <= most
            )
            part = next(fitting, None)
            if part is not None and (axes := self.axes(name, self.small or part, allowance)) is not None:
                return part, Tiling(case.dims[name], part.dims[name], axes)
        return None

    def axes(self, name: str, small: Case, allowance: Allowance) -> dict[str, int] | None:
        """Where the size `name` is in each argument and output, if its slices are independent."""
        if name not in self._axes:
            try:
                self._axes[name] = self._trial(name, small, allowance)
            except (Exception, TooCostly):
                self._axes[name] = None
        return self._axes[name]

    def _trial(self, name: str, small: Case, allowance: Allowance) -> dict[str, int] | None:
        cases = [small.resized(**{name: size}) for size in (_TRIAL_BLOCK, _TRIAL_SIZE)]
        if self._rules.dims[name].fixed or not all(self._rules.allows(c.dims, c.choices) for c in cases):
            return None
        block, whole = (self._expectations.call(case, allowance) for case in cases)
        axes = _grown_axes(dict(block.arguments), dict(whole.arguments))
        if not axes or repr(block.init) != repr(whole.init):
            return None
        cpu = torch.device("cpu")
        tiled = {
            n: repeated(v, axes[n], _TRIAL_SIZE, cpu) if n in axes else v for n, v in block.arguments.items()
        }
        part = self._expectations.expect(block, allowance).runs.truth
        full = self._expectations.expect(replace(whole, arguments=tiled), allowance).runs.truth
        output_axes = _grown_axes(dict(part), dict(full))
        if output_axes is None or output_axes.keys() != part.keys():
            return None
        for label, axis in output_axes.items():
            expected = repeated(part[label], axis, _TRIAL_SIZE, full[label].device)
            if expected.is_complex() or not torch.allclose(expected, full[label], rtol=1e-9, atol=1e-12):
                return None
        return axes | output_axes


def _grown_axes(block: dict[str, object], whole: dict[str, object]) -> dict[str, int] | None:
    """None where anything differs in another way than one axis that follows the size."""
    axes = {}
    for name, small in block.items():
        large = whole[name]
        if isinstance(small, torch.Tensor) and isinstance(large, torch.Tensor):
            sizes = list(zip(small.shape, large.shape, strict=True))
            grown = [pair for pair in sizes if pair[0] != pair[1]]
            if grown == [(_TRIAL_BLOCK, _TRIAL_SIZE)]:
                axes[name] = sizes.index(grown[0])
            elif grown:
                return None
        elif small != large:
            return None
    return axes
