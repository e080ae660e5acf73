"""Learns what an integer input indexes or counts, by running the reference at small sizes."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import torch

from warpcheck import values
from warpcheck.formats.base import Side
from warpcheck.formats.definitions.bit_fields import Numbered, numbered_inputs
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
# Each grows by another step, so a limit that is only near an axis tells it too.
_OTHER_SIZES = tuple(size + 2 * place for place, size in enumerate(_SIZES, 1))
_ROUTING = re.compile(r"top_?k|expert|rout")


def below_every_axis(rules: Rules) -> str:
    """A limit that is in range whatever the input indexes or counts."""
    axes = (name for name, size in rules.dims.items() if not size.fixed or size.nominal > 1)
    return f"max(2, min([1024, {', '.join(axes)}]))"


def found_values(
    space: Space, reference: Side, names: Sequence[str], promised: Sequence[Mapping[str, int]]
) -> dict[str, Values]:
    """For those of `names` that have a limit. `promised` has sizes at which they must be drawn."""
    if not names:
        return {}
    rules = Rules(space)
    case, other = (_case_at(rules, sizes) for sizes in (_SIZES, _OTHER_SIZES))
    here = numbered_inputs(reference, _light_arguments(space, case), names)
    there = numbered_inputs(reference, _light_arguments(space, other), names) if here else {}
    is_small = elements(rules, case) <= NOMINAL_PATTERN.inputs
    arguments, found = make_arguments(rules, case) if is_small else None, dict[str, Values]()
    for name in names:
        has_floats = name in here and here[name].floats
        if arguments and not has_floats and (domain := _accepted(reference, arguments, name, rules, case)):
            found[name] = domain, None
        elif name in here and name in there:
            limit = _formula(rules, (case, here[name].limit), (other, there[name].limit))
            if limit:
                found[name] = _numbers_below(limit, here[name], name, rules, promised)
    return found


def _case_at(rules: Rules, sizes: Sequence[int]) -> Case:
    return Case(
        dims=towards(rules, rules.nominal, dict(zip(_free(rules), cycle(sizes)))), dtype=rules.dtypes[0]
    )


def _formula(rules: Rules, *limits: tuple[Case, int]) -> str | None:
    """What gives each limit in its case: an axis, a plain number, or an axis and a number."""
    seen = [(rules.known(case.dims), limit) for case, limit in limits]
    (first, wanted), axes = seen[0], (*_free(rules), *rules.dims, *rules.derived)
    formulas = (*axes, str(wanted), *(f"max(1, {axis}{wanted - first[axis]:+})" for axis in axes))
    return next((each for each in formulas if all(evaluate(each, known) == n for known, n in seen)), None)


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


def _numbers_below(
    limit: str, numbered: Numbered, name: str, rules: Rules, promised: Sequence[Mapping[str, int]]
) -> Values:
    if not (numbered.floats or _ROUTING.search(name)):
        words = f"{limit} * {2**numbered.lowest}" if numbered.lowest else limit
        # Further values may take the `else` of an `if`, or lie in the bits that a mask drops.
        is_open = limit.isdigit() and (numbered.is_masked or not numbered.is_index)
        return values.indices(f"max({words}, {below_every_axis(rules)})" if is_open else words), None
    # A router never picks one expert twice for a token, and a kernel may count on that.
    shape = rules.tensors[name].shape
    has_picks = len(shape) > 1 and (shape[-1] not in _free(rules) or _ROUTING.search(shape[-1]))
    differ = has_picks and all(
        evaluate(f"{shape[-1]} <= {limit}", rules.known(rules.nominal | dict(sizes))) for sizes in promised
    )
    pack = numbered.pack if numbered.floats or numbered.lowest else None
    return values.indices(limit, unique="rows" if differ else False), pack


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
