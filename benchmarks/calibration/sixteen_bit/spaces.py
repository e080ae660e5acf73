"""Spaces and cases that keep to what a kernel promises, and to few of its compiled variants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import warpcheck as wc
from warpcheck.inputs.menu import menu_of
from warpcheck.inputs.reach import gradable
from warpcheck.inputs.strategies import cases_around, draw_cases
from warpcheck.model.case import Case, Factor
from warpcheck.model.parts import LAYOUTS, Dim
from warpcheck.model.space import Rules

DTYPES = ("bfloat16", "float16")
# Triton compiles again for each pointer that is not aligned, and for a stride's divisibility.
ALIGNED = tuple(layout for layout in LAYOUTS if layout not in ("offset-1", "odd-unit-strides"))


def among(usual: int, *others: int) -> Dim:
    return wc.dim(usual, among=(usual, *others))


# Triton also compiles again for a size of 1, and for a multiple of 16.
ROWS = {"rows": among(13, 2, 3, 5, 8, 24, 33, 60, 150), "width": among(1000, 96, 2048)}


def space(
    dims: Mapping[str, Any],
    where: Sequence[str] = (),
    layouts: Sequence[str] = ALIGNED,
    *,
    grad: bool = True,
    **inputs: Any,
) -> wc.Space:
    """An input given as a string is a real tensor of that shape."""
    parts = {
        name: wc.tensor(part, grad=grad) if isinstance(part, str) else part for name, part in inputs.items()
    }
    return wc.Space(dims=dims, inputs=parts, dtypes=DTYPES, layouts=layouts, where=where)


def promised_cases(rules: Rules, count: int, seed: int) -> list[Case]:
    """Half are in each dtype, and half have all gradients. A subset of them would be another variant."""
    whole = menu_of(rules)
    menu = {factor: values for factor, values in whole.items() if factor.group in ("values", "choices")}
    for name in rules.tensors:
        offered = whole.get(Factor("layouts", name), ())
        menu[Factor("layouts", name)] = [layout for layout in offered if layout in rules.layouts_of(name)]
    # Left to the engine, most draws would be the smallest of the listed sizes.
    menu |= {Factor("dims", name): list(size.among) for name, size in rules.dims.items() if size.among}
    strategy = cases_around(rules, Case(dims=rules.nominal, dtype=DTYPES[0]), menu, only_promised=True)
    return [
        replace(case, dtype=DTYPES[place % 2], grads=gradable(rules) if place // 2 % 2 else ())
        for place, case in enumerate(draw_cases(strategy, count, seed))
    ]
