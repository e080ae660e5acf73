"""Estimates, before they run, the cost of operations that can take gigabytes or minutes on small inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import torch

_MULTIPLIES_PER_ELEMENT = 16
_PRODUCTS = ("matmul", "__matmul__", "mm", "bmm")
_FILLS = ("zeros", "ones", "full", "rand", "randn", "new_zeros", "new_ones", "new_full")
_BROADCASTING = ("add", "sub", "mul", "div", "truediv", "pow", "maximum", "minimum")
_OUTSIZE = 2**27
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")

Estimate = Callable[[Sequence[Any], Mapping[str, Any]], int]


def foreseen_work(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    """In elements written. 0 for other operations, and for arguments that torch is about to refuse."""
    if (estimate := _estimate_for(name)) is None or any(map(_is_sparse, args)):
        return 0
    try:
        return estimate(args, kwargs)
    except (AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError):
        return 0


@cache
def _estimate_for(name: str) -> Estimate | None:
    """Cached, since a reference with a loop asks thousands of times in each case."""
    if name.startswith("conv") and name.endswith("d"):
        return partial(_convolution, "transpose" in name)
    if name.startswith(("max_pool", "avg_pool")):
        return partial(_pooling, int(name[8]))
    if name in _PRODUCTS:
        return lambda args, _: _product(args[0], args[1].shape[-1]) if args[1].dim() > 1 else 0
    if name == "linear":
        return lambda args, _: _product(args[0], args[1].shape[0])
    if name == "scaled_dot_product_attention":
        return lambda args, _: 2 * _product(args[0], args[1].shape[-2])
    if name in _FILLS:
        return _fill
    if name.strip("_") in _BROADCASTING:
        return _broadcast
    return _recurrent if name in _RECURRENT else None


def _is_sparse(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout is not torch.strided


def _fill(args: Sequence[Any], _: Mapping[str, Any]) -> int:
    sizes = args[1:] if isinstance(args[0], torch.Tensor) else args
    shape = sizes[0] if isinstance(sizes[0], tuple | list) else sizes
    return _outsize(math.prod(shape)) if all(isinstance(size, int) for size in shape) else 0


def _broadcast(args: Sequence[Any], _: Mapping[str, Any]) -> int:
    if args[0].numel() * args[1].numel() <= _OUTSIZE or args[0].shape == args[1].shape:
        return 0
    sizes = zip_longest(reversed(args[0].shape), reversed(args[1].shape), fillvalue=1)
    return _outsize(math.prod(map(max, sizes)))


def _recurrent(args: Sequence[Any], _: Mapping[str, Any]) -> int:
    weights = sum(weight.numel() for weight in args[2])
    return math.prod(args[0].shape[:-1]) * weights // _MULTIPLIES_PER_ELEMENT


def _outsize(elements: int) -> int:
    """A result of ordinary size is counted once it exists."""
    return elements if elements > _OUTSIZE else 0


def _product(left: torch.Tensor, columns: int) -> int:
    return max(left.numel() // _MULTIPLIES_PER_ELEMENT, math.prod(left.shape[:-1])) * columns


def _per_axis(value: Any, rank: int) -> list[int]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * rank if len(values) == 1 else values


def _convolution(is_transposed: bool, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    rest = ("output_padding", "groups", "dilation") if is_transposed else ("dilation", "groups")
    given = dict(zip(("input", "weight", "bias", "stride", "padding", *rest), args, strict=False), **kwargs)
    source, weight = given["input"], given["weight"]
    rank = weight.dim() - 2
    strides, dilations = (_per_axis(given.get(option, 1), rank) for option in ("stride", "dilation"))
    positions = 1
    for axis, padding in enumerate(_per_axis(given.get("padding", 0), rank)):
        size, span = source.shape[axis - rank], dilations[axis] * (weight.shape[2 + axis] - 1)
        if is_transposed:
            positions *= (size - 1) * strides[axis] + span + 1
        else:
            padded = size + span if isinstance(padding, str) else size + 2 * padding
            positions *= max((padded - span - 1) // strides[axis] + 1, 0)
    batch = math.prod(source.shape[: -rank - 1])
    channels = weight.shape[1] * given.get("groups", 1) if is_transposed else weight.shape[0]
    # On the CPU, a transposed convolution visits the whole filter at every output, whatever its stride.
    windows = batch * positions
    # In float64, torch unfolds every window into memory, however few channels share it.
    unfolded = windows * math.prod(weight.shape[1:]) // 2
    return max(batch * positions * channels, unfolded, windows * weight.numel() // _MULTIPLIES_PER_ELEMENT)


def _pooling(rank: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    given = dict(zip(("input", "kernel_size", "stride"), args, strict=False), **kwargs)
    window = _per_axis(given["kernel_size"], rank)
    strides = _per_axis(given.get("stride") or window, rank)
    return given["input"].numel() * math.prod(window) // math.prod(strides) // 4
