"""Long sums: how many terms a reference adds, and how far a kernel that adds them one by one drifts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

_MATRIX_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "addmm": 1, "baddbmm": 1}
_REDUCTIONS = (
    "sum",
    "mean",
    "var",
    "std",
    "var_mean",
    "std_mean",
    "linalg_vector_norm",
    "logsumexp",
    "prod",
    "dot",
)
# With the position of the argument that names the axis.
_ALONG_AN_AXIS = {
    "_softmax": 1, "_safe_softmax": 1, "_log_softmax": 1, "cumsum": 1, "cumprod": 1, "logcumsumexp": 1,
    "_softmax_backward_data": 2, "_log_softmax_backward_data": 2,
}  # fmt: skip
_MOST_TERMS_TRIED = 2**24


def terms_added(name: str, arguments: tuple[Any, ...], result: torch.Tensor) -> int:
    """For each element of `result`, in the ATen operation `name`."""
    if name in _MATRIX_PRODUCTS:
        return arguments[_MATRIX_PRODUCTS[name]].shape[-1]
    if name == "convolution":
        return arguments[1][0].numel()
    if name == "convolution_backward":
        return max(
            arguments[0].numel() // arguments[0].shape[1], arguments[2].numel() // arguments[2].shape[1]
        )
    first = arguments[0]
    return first.numel() // result.numel() if isinstance(first, torch.Tensor) else 1


def roundings_in(func: Any, name: str, arguments: tuple[Any, ...], result: torch.Tensor) -> int:
    """Like `terms_added`, for any operation. One that is not known may add up all that it is given."""
    if torch.Tag.pointwise in func.tags:
        return 1
    if name in _ALONG_AN_AXIS and result.dim():
        return result.shape[arguments[_ALONG_AN_AXIS[name]]]
    if name == "native_layer_norm":
        return math.prod(arguments[1])
    if name in _MATRIX_PRODUCTS or name in _REDUCTIONS or name.startswith("convolution"):
        return terms_added(name, arguments, result)
    return max(each.numel() for each in (*arguments, result) if isinstance(each, torch.Tensor))


def serial_drift(tensors: Sequence[torch.Tensor], terms: int) -> float:
    """The largest relative error of a serial float32 sum of `terms` magnitudes or squares from these.

    Varied terms round both ways, and stay near 1e-5. Equal ones round the same way each time.
    """
    drifts = [0.0]
    for tensor in tensors:
        if tensor.is_floating_point() and tensor.numel():
            values = tensor.flatten()[: min(terms, _MOST_TERMS_TRIED)].abs().float().cpu().numpy()
            with np.errstate(all="ignore"):
                for added in (values, values * values):
                    drifts.append(float(abs(np.cumsum(added)[-1] / added.sum(dtype=np.float64) - 1)))
    return max(filter(math.isfinite, drifts))


def has_equal_terms(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether one of these tensors consists mostly of runs of one nonzero value."""
    flat = (tensor.flatten()[:_MOST_TERMS_TRIED] for tensor in tensors if tensor.is_floating_point())
    return any(2 * int(((row[1:] == row[:-1]) & (row[1:] != 0)).sum()) > len(row) for row in flat)
