"""For kernels with no backward pass: asking for one raises, so that no gradient is silently lost."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor


def forward_only(name: str, launch: Callable[[], Tensor], *sources: Tensor) -> Tensor:
    """The result of `launch`, which reads `sources`."""
    if torch.is_grad_enabled() and any(source.requires_grad for source in sources):
        return _ForwardOnly.apply(name, launch, *sources)
    return launch()


class _ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, launch: Callable[[], Tensor], *sources: Tensor) -> Tensor:
        ctx.operator = name
        return launch()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> NoReturn:
        raise NotImplementedError(f"{ctx.operator} has no backward pass")
