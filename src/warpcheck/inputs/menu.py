"""The dtypes, layouts, values and other choices that ordinary cases pick from. Sizes are in sizes.py."""

from itertools import combinations
from typing import Any

from warpcheck.inputs.reach import gradable, other_families, other_layouts
from warpcheck.model.case import UPSTREAM, Factor
from warpcheck.model.parts import FLOAT_DTYPES
from warpcheck.model.space import Rules

_MOST_SUBSETS = 31


def gradient_subsets(rules: Rules) -> list[tuple[str, ...]]:
    """All of them first, then each alone, then the rest."""
    names = gradable(rules)
    subsets = [names] if names else []
    for count in range(1, len(names)):
        subsets += list(combinations(names, count))[: _MOST_SUBSETS - len(subsets)]
    return subsets


def menu_of(rules: Rules) -> dict[Factor, list[Any]]:
    menu: dict[Factor, list[Any]] = {Factor("grads"): gradient_subsets(rules)}
    if any(part.dtype is None for part in rules.tensors.values()):
        menu[Factor("dtype")] = list(dict.fromkeys([*rules.dtypes, *FLOAT_DTYPES]))[1:]
    for name in [*rules.tensors, *([UPSTREAM] if gradable(rules) else [])]:
        menu[Factor("layouts", name)] = other_layouts(rules, name)
        menu[Factor("values", name)] = other_families(rules, name)
    for name, choice in rules.choices.items():
        menu[Factor("choices", name)] = list(range(1, len(choice.values)))
    return {factor: values for factor, values in menu.items() if values}
