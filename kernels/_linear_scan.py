"""The linear scan and its gradients."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

import warpcheck as wc
from kernels._arguments import DTYPES, check_input, check_like

LIBRARY = wc.CudaLibrary(Path(__file__).with_name("linear_scan.cu"))


def linear_scan(a: Tensor, b: Tensor, *, library: wc.CudaLibrary = LIBRARY) -> Tensor:
    """`h[t] = a[t] * h[t-1] + b[t]` over (batch, seq_len, d_model), from a state of zero."""
    check_input("a", a, rank=3)
    check_like("b", b, a, a.shape)
    return _Scan.apply(a, b, library)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, library: wc.CudaLibrary) -> Tensor:
        h = a.new_empty(a.shape)
        if h.numel():
            strides = a.stride() + b.stride() + h.stride()
            library.call("linear_scan_forward", a, b, h, strides, tuple(a.shape), DTYPES[a.dtype])
        ctx.library = library
        ctx.save_for_backward(a, h)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_h: Tensor) -> tuple[Tensor | None, ...]:
        a, h = ctx.saved_tensors
        grads = [a.new_empty(a.shape) if needed else None for needed in ctx.needs_input_grad[:2]]
        if h.numel():
            strides = a.stride() + h.stride() + grad_h.stride()
            for grad in grads:
                strides += (0, 0, 0) if grad is None else grad.stride()
            ctx.library.call(
                "linear_scan_backward", a, h, grad_h, *grads, strides, tuple(a.shape), DTYPES[a.dtype]
            )
        return *grads, None
