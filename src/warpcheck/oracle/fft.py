"""Gives torch NumPy's float64 FFTs. On Intel processors, MKL's lose three digits at some lengths."""

import math
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch


def _real_to_complex(values: Any, axes: list[int], is_one_sided: bool) -> Any:
    return np.fft.rfftn(values, axes=axes) if is_one_sided else np.fft.fftn(values, axes=axes)


def _complex_to_real(values: Any, axes: list[int], length: int) -> Any:
    return np.fft.irfftn(values, [*(values.shape[axis] for axis in axes[:-1]), length], axes, "forward")


def _complex_to_complex(values: Any, axes: list[int], is_forward: bool) -> Any:
    return np.fft.fftn(values, axes=axes) if is_forward else np.fft.ifftn(values, axes=axes, norm="forward")


def _transform(
    unscaled: Callable[..., Any],
    stock: Any,
    keys: Any,
    x: torch.Tensor,
    axes: list[int],
    scaling: int,
    last: int,
) -> torch.Tensor:
    """`scaling` is the power of the length's root by which the result is divided."""
    if x.dtype not in (torch.float64, torch.complex128) or not x.numel() or not axes:
        return stock.call_boxed(keys, x, axes, scaling, last)
    with np.errstate(all="ignore"):
        result = unscaled(x.numpy(force=True), axes, last)
        length = math.prod((x if not x.is_complex() else result).shape[axis] for axis in axes)
        return torch.from_numpy(result / length ** (scaling / 2)).clone()


@cache
def use_precise_ffts() -> torch.library.Library:
    """The library must stay alive, which the cache sees to."""
    library = torch.library.Library("aten", "IMPL")
    transforms = {"_fft_r2c": _real_to_complex, "_fft_c2r": _complex_to_real, "_fft_c2c": _complex_to_complex}
    with warnings.catch_warnings(action="ignore"):
        for name, unscaled in transforms.items():
            stock = torch.library.get_kernel(f"aten::{name}", "CPU")
            library.impl(name, partial(_transform, unscaled, stock), "CPU", with_keyset=True)
    return library
