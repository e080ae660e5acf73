"""Hypothesis strategies for your own `@given` tests."""

from collections.abc import Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from warpcheck.inputs.layouts import lay_out
from warpcheck.inputs.menu import menu_of
from warpcheck.inputs.sizes import smallest_promised
from warpcheck.inputs.strategies import cases_around, jittered
from warpcheck.inputs.tensors import layout_of, make_arguments, torch_dtype
from warpcheck.model.case import UPSTREAM, Case, Factor
from warpcheck.model.errors import SpaceError
from warpcheck.model.parts import LAYOUTS, Domain, dim, dtype_name, tensor
from warpcheck.model.space import Rules, Space

__all__ = ["dtypes", "inputs", "sizes", "tensors"]


def sizes(*, min: int = 1, max: int = 4097) -> st.SearchStrategy[int]:
    """Sizes at and around the multiples of common tiles."""
    if not 0 <= min <= max or max < 1:
        raise SpaceError(f"sizes(min={min}, max={max}) is empty")
    span = max - min + 1
    return st.just(min) | jittered(max).map(lambda size: size if size >= min else min + size % span)


def dtypes(among: Sequence[object] = ("float32", "float16", "bfloat16")) -> st.SearchStrategy[torch.dtype]:
    return st.sampled_from([torch_dtype(dtype_name(dtype)) for dtype in among])


def tensors(
    shape: Sequence[int],
    *,
    dtype: object = "float32",
    values: Domain | None = None,
    layouts: Sequence[str] = LAYOUTS,
    device: str | torch.device = "cpu",
) -> st.SearchStrategy[torch.Tensor]:
    """Tensors of one shape, in any of `layouts`, filled from any value family of the domain `values`."""
    dims = {f"axis{axis}": dim(size, min=0, fixed=True) for axis, size in enumerate(shape)}
    space = Space(dims=dims, inputs={"x": tensor(list(dims), values=values, dtype=dtype, layouts=layouts)})
    return inputs(space, device=device).map(lambda drawn: drawn["x"])


def inputs(space: Space, *, device: str | torch.device = "cpu") -> st.SearchStrategy[dict[str, Any]]:
    """Arguments by name and in order, with sizes, dtypes and layouts that `space` promises."""
    rules = Rules(space)
    menu = {
        factor: values
        for factor, values in menu_of(rules).items()
        if factor.group in ("layouts", "values", "choices") and factor.name != UPSTREAM
    }
    for factor in menu:
        if factor.group == "layouts":
            menu[factor] = [layout for layout in menu[factor] if layout in rules.layouts_of(factor.name)]
    menu[Factor("dtype")] = list(rules.dtypes[1:])

    def made(case: Case) -> dict[str, Any]:
        return {
            name: lay_out(value, layout_of(rules, case, name), torch.device(device))
            if name in rules.tensors and value is not None
            else value
            for name, value in make_arguments(rules, case).items()
        }

    start = Case(dims=smallest_promised(rules), dtype=rules.dtypes[0])
    return cases_around(rules, start, menu, only_promised=True).map(made)
