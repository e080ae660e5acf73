"""What a space's largest cases may cost."""

from dataclasses import replace

from warpcheck.inputs.reach import elements
from warpcheck.model.budget import LARGE, Budget
from warpcheck.model.case import Case
from warpcheck.model.space import Rules

# Beside weights with constant axes, the other inputs need room too.
_ROOM_AROUND_CONSTANTS = 2
# A decoder layer on a long batch. Its float64 products take an H200 about a second.
_LISTED_WORK = 2**40


def large_budget(rules: Rules, device: str) -> Budget:
    """On a GPU, there is more room for the cases without which there is no verdict."""
    budget = LARGE[device]
    if device != "cuda":
        return budget
    rooms = [_ROOM_AROUND_CONSTANTS * _constant_elements(rules), *(elements(rules, c) for c in rules.listed)]
    work = replace(budget.reference, elements=_LISTED_WORK) if rules.listed else budget.reference
    return replace(budget, inputs=max(budget.inputs, *rooms), reference=work)


def _constant_elements(rules: Rules) -> int:
    """What the inputs hold with every free size at 1, whether or not the space allows that."""
    dims = {name: size.nominal if size.fixed else 1 for name, size in rules.dims.items()}
    try:
        return elements(rules, Case(dims=dims, dtype=rules.dtypes[0]))
    except Exception:
        # A user's formula need not hold outside the space.
        return 0
