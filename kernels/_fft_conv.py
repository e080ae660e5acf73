"""Causal FFT convolution and its gradients."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

import warpcheck as wc
from kernels._arguments import DTYPES, check_input, check_like

LIBRARY = wc.CudaLibrary(Path(__file__).with_name("fft_conv.cu"), link=["cufft"])
SLAB_POINTS = 2**25
"""The complex points that are transformed at once, unless one row has more."""
WORK_AREA_SLACK = 4096
"""cuFFT needs as much work area as data for a power of two, and may round that up."""


class FftConv(nn.Module):
    """Causal convolution of (batch, channels, seq_len), with a filter of the same length for each channel."""

    def __init__(self, channels: int, seq_len: int) -> None:
        super().__init__()
        self.filter = nn.Parameter(torch.randn(channels, seq_len))

    def forward(self, x: Tensor) -> Tensor:
        check_input("x", x, rank=3)
        check_like("filter", self.filter, x, x.shape[1:])
        return _Convolve.apply(x, self.filter, self.filter_spectra() if x.numel() else None)

    def filter_spectra(self) -> Tensor:
        # Nothing tells us of a write through `.data`, so a cached copy could go stale.
        return _spectra(self.filter.detach()[None])


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, filter: Tensor, filter_spectra: Tensor) -> Tensor:
        ctx.save_for_backward(x, filter_spectra)
        return _apply(x, filter_spectra, correlate=False)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, filter_spectra = ctx.saved_tensors
        grad_x = _apply(upstream, filter_spectra, correlate=True) if ctx.needs_input_grad[0] else None
        grad_filter = _filter_gradient(upstream, x) if ctx.needs_input_grad[1] else None
        return grad_x, grad_filter, None


class _Workspace:
    """The sizes and temporary memory for transforming the rows of `x`."""

    def __init__(self, x: Tensor) -> None:
        batch, channels, length = x.shape
        self._x = x
        self._points = max(2, 1 << (length - 1).bit_length())
        rows = max(1, min(batch * channels, SLAB_POINTS // self._points))
        self._slab_rows = 1 << (rows.bit_length() - 1)
        work_bytes = 8 * self._slab_rows * self._points + WORK_AREA_SLACK
        self.work_area = x.new_empty(work_bytes, dtype=torch.uint8)
        self.sizes = (batch, channels, length, self._points, self._slab_rows, work_bytes)

    def packed(self, rows: int) -> Tensor:
        return self._x.new_empty((rows, self._points), dtype=torch.complex64)

    def slab(self) -> Tensor:
        return self.packed(self._slab_rows)


def _spectra(x: Tensor) -> Tensor:
    work = _Workspace(x)
    spectra = work.packed(x.shape[0] * x.shape[1])
    if x.numel():
        LIBRARY.call("fft_spectra", x, spectra, work.work_area, x.stride(), work.sizes, DTYPES[x.dtype])
    return spectra


def _apply(x: Tensor, filter_spectra: Tensor, *, correlate: bool) -> Tensor:
    out = x.new_empty(x.shape)
    if x.numel():
        work = _Workspace(x)
        tensors = (x, filter_spectra, out, work.slab(), work.work_area)
        LIBRARY.call("fft_apply", *tensors, correlate, x.stride(), work.sizes, DTYPES[x.dtype])
    return out


def _filter_gradient(upstream: Tensor, x: Tensor) -> Tensor:
    if not x.numel():
        return x.new_zeros(x.shape[1:])
    out = x.new_empty(x.shape[1:])
    work = _Workspace(x)
    tensors = (_spectra(upstream), _spectra(x), out, work.slab(), work.work_area)
    LIBRARY.call("fft_filter_gradient", *tensors, work.sizes, DTYPES[x.dtype])
    return out
