"""One right implementation, beside its reference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import warpcheck as wc

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


@dataclass(frozen=True)
class Entry:
    name: str
    reference: Callable[..., Any]
    kernel: Callable[..., Any]
    space: wc.Space
    needs: tuple[str, ...] = ()
    """The modules that the kernel imports when it is called, and that warpcheck does not depend on."""


def space(dims: Mapping[str, Any], where: tuple[str, ...] = (), **inputs: Any) -> wc.Space:
    """An input given as a string is a real tensor of that shape, with a gradient."""
    parts = {
        name: wc.tensor(part, grad=True) if isinstance(part, str) else part for name, part in inputs.items()
    }
    return wc.Space(dims=dims, inputs=parts, dtypes=DTYPES, where=where)


def entries(
    operator: str, reference: Callable[..., Any], inputs: wc.Space, **kernels: Callable[..., Any]
) -> list[Entry]:
    return [Entry(f"{operator}/{way}", reference, stored(kernel), inputs) for way, kernel in kernels.items()]


_storage = [torch.float32]


def stored(function: Callable[..., Any]) -> Callable[..., Any]:
    """Load 16-bit values as float32, and store the results in the inputs' dtype."""

    def kernel(*arguments: Any) -> Any:
        dtype = _storage[0] = next(value.dtype for value in arguments if _is_real(value))
        wide = torch.promote_types(dtype, torch.float32)
        result = function(*(value.to(wide) if _is_real(value) else value for value in arguments))
        parts = result if isinstance(result, tuple) else (result,)
        parts = tuple(part.to(dtype) if _is_real(part) else part for part in parts)
        return parts if isinstance(result, tuple) else parts[0]

    return kernel


def short(values: Tensor) -> Tensor:
    """An intermediate, and its gradient, kept in the inputs' dtype as the operand of a tensor core is.

    One that would overflow stays wide, since a kernel that let it overflow would not be right.
    """
    return _Short.apply(values)


class _Short(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        rounded = values.to(_storage[0]).to(values.dtype)
        return torch.where(rounded.isfinite(), rounded, values)

    backward = forward


def _is_real(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
