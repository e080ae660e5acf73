"""Checks that every wrapper makes before it hands pointers to CUDA."""

from collections.abc import Sequence

import torch
from torch import Tensor

DTYPES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
"""The values of `Dtype` in common.cuh."""


def check_input(name: str, tensor: Tensor, rank: int) -> int:
    """Refuse a first input that no kernel takes. Returns the code of its dtype."""
    code = DTYPES.get(tensor.dtype)
    if code is None:
        raise TypeError(f"`{name}` must be float32, float16 or bfloat16, not {tensor.dtype}")
    if tensor.ndim != rank:
        raise ValueError(f"`{name}` must have {rank} axes, but its shape is {tuple(tensor.shape)}")
    return code


def check_like(name: str, tensor: Tensor, first: Tensor, shape: Sequence[int]) -> None:
    """Refuse a further tensor unless it has `shape`, and the first input's dtype. Nothing is broadcast."""
    if tensor.shape != shape:
        raise ValueError(f"`{name}` must have shape {tuple(shape)}, not {tuple(tensor.shape)}")
    if tensor.dtype is not first.dtype:
        raise TypeError(f"`{name}` must be {first.dtype} like the first input, not {tensor.dtype}")
