"""Operators that write to their arguments, in the same way for the reference and for the kernel."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from warpcheck.oracle.outputs import Outputs, differs, flatten


class _Intermediate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor) -> torch.Tensor:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> torch.Tensor:
        return upstream[0]


def overwritable(value: Any) -> Any:
    """The same memory as a non-leaf tensor, since autograd forbids writing to a leaf in place."""
    return _Intermediate.apply(value) if isinstance(value, torch.Tensor) and value.requires_grad else value


def has_changed(now: torch.Tensor, was: torch.Tensor) -> bool:
    """Compares values, since a write through `.data` does not change a tensor's version counter."""
    was = was.to(now.device)
    return not torch.equal(now, was) and (now.shape != was.shape or bool(differs(was, now).any()))


def written_outputs(arguments: Mapping[str, Any], names: Iterable[str]) -> Outputs:
    return flatten({name: arguments[name].detach() for name in sorted(names)}, "inputs")
