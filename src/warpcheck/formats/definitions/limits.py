"""Learns what an integer input indexes or counts, by running the reference at small sizes."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import torch

from warpcheck import values
from warpcheck.formats.base import Side
from warpcheck.formats.definitions.bit_fields import numbered_inputs
from warpcheck.formats.definitions.domains import Values
from warpcheck.inputs.reach import elements
from warpcheck.inputs.sizes import towards
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.budget import NOMINAL_PATTERN, ORDINARY
from warpcheck.model.case import Case
from warpcheck.model.formulas import evaluate
from warpcheck.model.listed import with_tensors
from warpcheck.model.parts import Domain
from warpcheck.model.space import Rules, Space
from warpcheck.oracle.watch import TooCostly, Watch

# No two are equal or neighbours, so a limit's value tells its axis.
_SIZES = (3, 5, 7, 11, 13, 19, 23)


def found_values(space: Space, reference: Side, names: Sequence[str]) -> dict[str, Values]:
    """For those of `names` that have a limit."""
    if not names:
        return {}
    rules = Rules(space)
    sizes = towards(rules, rules.nominal, dict(zip(_free(rules), cycle(_SIZES))))
    case = Case(dims=sizes, dtype=rules.dtypes[0])
    numbered, found = numbered_inputs(reference, _light_arguments(space, case), names), dict[str, Values]()
    is_small = elements(rules, case) <= NOMINAL_PATTERN.inputs
    arguments = make_arguments(rules, case) if is_small else None
    for name in names:
        is_packed = name in numbered and numbered[name].pack
        if arguments and not is_packed and (domain := _accepted(reference, arguments, name, rules, case)):
            found[name] = domain, None
        elif name in numbered:
            found[name] = _below(numbered[name].limit, name, rules, case), numbered[name].pack
    return found


def _free(rules: Rules) -> list[str]:
    return [name for name, size in rules.dims.items() if not size.fixed]


def _light_arguments(space: Space, case: Case) -> dict[str, Any]:
    """Each large tensor repeats one element, and so takes no memory."""
    rules = Rules(space)
    shapes = {name: rules.shape(name, rules.known(case.dims)) for name in rules.tensors}
    large = [name for name, shape in shapes.items() if math.prod(shape) > ORDINARY.inputs]
    parts = [rules.tensors[name] for name in large]
    light = with_tensors(
        space, lambda part: replace(part, shape=(), transform=None) if part in parts else part
    )
    made = make_arguments(Rules(light), case)
    return made | {name: made[name].expand(shapes[name]) for name in large}


def _below(limit: int, name: str, rules: Rules, case: Case) -> Domain:
    known, shape = rules.known(case.dims), rules.tensors[name].shape
    constants = [axis for axis in rules.dims if axis not in _free(rules)]
    below = next(
        (axis for axis in (*constants, *_free(rules), *rules.derived) if known[axis] == limit), limit
    )
    # A router never picks one expert twice for a token, and a kernel may count on that.
    is_choice = len(shape) > 1 and shape[-1] in constants and below in constants and known[shape[-1]] <= limit
    return values.indices(below, unique="rows" if is_choice else False)


def _accepted(
    reference: Side, arguments: dict[str, Any], name: str, rules: Rules, case: Case
) -> Domain | None:
    """Up to the value at which the reference starts to raise."""
    known, axes = rules.known(case.dims), [*_free(rules), *rules.derived, *rules.dims]
    formulas = [*axes, *(f"{axis} * {other}" for axis in _free(rules) for other in axes if other != axis)]
    # Of formulas with one value, the first is the simplest.
    by_value = {int(evaluate(formula, known)): formula for formula in reversed(formulas)}

    def refuses(value: int) -> bool:
        given = {key: each.clone() if torch.is_tensor(each) else each for key, each in arguments.items()}
        try:
            with torch.random.fork_rng(devices=[]), Watch(NOMINAL_PATTERN.reference, promote=False):
                given[name].fill_(value)
                reference(*given.values())
        except (Exception, TooCostly):
            return True
        return False

    limits = sorted(value for value in by_value if 1 < value < 2**31)
    at = bisect_left(limits, True, key=lambda limit: refuses(limit + 1))
    # The first limit past which it raises may be one short of an index's.
    for limit in limits[at : at + 2]:
        if not refuses(limit - 1) and refuses(limit):
            return values.indices(by_value[limit])
    is_length = at < len(limits) and not refuses(limits[at])
    return values.indices(f"{by_value[limits[at]]} + 1", low=1) if is_length else None
