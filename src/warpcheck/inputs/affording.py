"""What a space's largest cases may cost."""

from dataclasses import replace

from warpcheck.inputs.reach import elements
from warpcheck.inputs.sizes import towards
from warpcheck.model.budget import LARGE, Budget
from warpcheck.model.case import Case
from warpcheck.model.space import Rules

# Beside weights with constant axes, the other inputs need room too.
_ROOM_AROUND_SMALLEST = 2


def large_budget(rules: Rules, device: str) -> Budget:
    """On a GPU only its memory limits the cases without which there is no verdict."""
    budget = LARGE[device]
    if device != "cuda":
        return budget
    ones = {name: 1 for name, size in rules.dims.items() if not size.fixed}
    smallest = Case(dims=towards(rules, rules.nominal, ones), dtype=rules.dtypes[0])
    needed = [_ROOM_AROUND_SMALLEST * elements(rules, smallest), *(elements(rules, c) for c in rules.listed)]
    return replace(budget, inputs=max(budget.inputs, *needed))
