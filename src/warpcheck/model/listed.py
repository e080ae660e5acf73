"""Spaces of problems that list their own cases, and promise no others."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from warpcheck.model.budget import LARGE
from warpcheck.model.case import Case
from warpcheck.model.formulas import evaluate
from warpcheck.model.parts import Choice, Tensor
from warpcheck.model.space import Rules, Space

Listed = tuple[Mapping[str, int], Mapping[str, int]]
"""A case's sizes, and its position in each choice that it fixes."""


def with_listed(space: Space, listed: Sequence[Listed], usually: str = "True") -> Space:
    """The same space, promising only these cases.

    Its nominal size is a small one of them, for which the formula `usually` holds if there is one.
    """
    rules, changed = Rules(space), copy.copy(space)
    cases = (Case(dims=dims, dtype=rules.dtypes[0], choices=choices) for dims, choices in listed)

    def elements(case: Case) -> int:
        known = rules.known(case.dims, case.choices)
        return sum(math.prod(rules.shape(name, known)) for name in rules.tensors)

    changed._listed = tuple(sorted({case.key: case for case in cases}.values(), key=elements))
    usual = [case for case in changed._listed if not any(case.choices.values())] or changed._listed
    # The baseline's sizes are at most the nominal ones, and an axis of length 1 hides faults.
    nominal = min(
        usual,
        key=lambda case: (
            not evaluate(usually, rules.known(case.dims)),
            elements(case) > LARGE["emulator"].inputs,
            sum(size <= 1 for size in case.dims.values()),
        ),
    )
    changed._dims = space._dims | {
        name: replace(
            size, nominal=nominal.dims[name], among=tuple(sorted({c.dims[name] for c in changed._listed}))
        )
        for name, size in rules.dims.items()
    }
    return changed


def is_listed(rules: Rules, case: Case) -> bool:
    return any(
        each.dims == case.dims and all(case.choices.get(name, 0) == at for name, at in each.choices.items())
        for each in rules.listed
    )


def with_nominal(space: Space, sizes: Mapping[str, int]) -> Space:
    changed, dims = copy.copy(space), Rules(space).dims
    changed._dims = space._dims | {name: replace(size, nominal=sizes[name]) for name, size in dims.items()}
    return changed


def with_options(space: Space, options: Mapping[str, Choice]) -> Space:
    changed = copy.copy(space)
    changed._options = {**space._options, **options}
    return changed


def with_tensors(space: Space, change: Callable[[Tensor], Tensor]) -> Space:
    changed = copy.copy(space)
    changed._inputs = space._inputs | {name: change(part) for name, part in Rules(space).tensors.items()}
    return changed


def with_fixed_dtypes(space: Space) -> Space:
    """No case gives a tensor another dtype than its usual one."""
    return with_tensors(space, lambda part: replace(part, dtype=part.dtype or space._dtypes[0]))


def with_cast_outputs(space: Space) -> Space:
    """The kernel may return floats of any width for floats, and integers of any width for integers."""
    changed = copy.copy(space)
    changed._casts_outputs = True
    return changed


def with_cast(space: Space, dtype: str) -> Space:
    """Every float tensor follows the case's dtype, which is promised only as `dtype`."""
    changed = with_tensors(
        space, lambda part: replace(part, dtype=None) if "float" in str(part.dtype) else part
    )
    changed._dtypes = (dtype,)
    return changed
