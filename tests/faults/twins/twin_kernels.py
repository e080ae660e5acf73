"""Thin wrappers around the CUDA files. Each list of faults is in the order of its file's enum."""

from functools import partial
from pathlib import Path

import torch

import warpcheck as wc

HERE = Path(__file__).parent
AFFINE, ROWS, SEQUENCES = (wc.CudaLibrary(HERE / f"{name}.cu") for name in ("affine", "rows", "sequences"))
AFFINE_FAULTS = (
    None, "no mask", "drops tail", "prefetches behind", "rows in grid y", "short offsets", "default stream",
    "assumes alignment", "rounds to half", "flushes tiny", "writes nothing",
)  # fmt: skip
ROW_FAULTS = (
    None, "no maximum", "maximum from zero", "one pass", "squares in half", "no barrier", "clears too soon",
    "loses updates",
)  # fmt: skip
SEQUENCE_FAULTS = (None, "carries one chunk", "divides by gates", "assumes elements", "short counts", "spins")


def dense(tensor, dtype=torch.float32):
    if tensor is not None and tensor.dtype != dtype:
        raise TypeError(f"only {dtype} is supported")
    return None if tensor is None else tensor.contiguous()


def affine(x, scale, shift=None, *, fault=None, strides=None, out=None):
    y = x.new_empty(x.shape) if out is None else out
    tensors = x, dense(scale), dense(shift), y
    AFFINE.call("affine", *tensors, tuple(x.shape), strides or x.stride(), AFFINE_FAULTS.index(fault))
    return y


def over_rows(name, x, *, fault=None):
    is_half = name == "rms" and x.dtype == torch.float16
    x, name = (x.contiguous(), "rms_half") if is_half else (dense(x), name)
    y = x.new_empty(x.shape if name == "softmax" else len(x))
    ROWS.call(name, x, y, *x.shape, ROW_FAULTS.index(fault))
    return y


def scan(gate, token, initial=None, *, fault=None):
    h = token.new_empty(token.shape)
    SEQUENCES.call("scan", *map(dense, (gate, token, initial)), h, *h.shape, SEQUENCE_FAULTS.index(fault))
    return h


def ragged_sum(x, bounds, *, fault=None):
    y = x.new_empty(len(bounds) - 1)
    SEQUENCES.call(
        "ragged_sum", dense(x), dense(bounds, torch.int32), y, len(y), SEQUENCE_FAULTS.index(fault)
    )
    return y


def affine_reference(x, scale, shift=None):
    return x * scale if shift is None else x * scale + shift


def affine_space(*, grad=False, more=(), **changes):
    inputs = {"x": wc.tensor("rows cols", grad=grad), "scale": wc.tensor("cols", grad=grad), **dict(more)}
    return wc.Space(**{"dims": {"rows": 16, "cols": 64}, "inputs": inputs, **changes})


def twins(reference, space, **more):
    """`twins(...)(kernel, fault=...)` is a target, so that a kernel and its twins share everything else."""
    return lambda kernel, **bound: wc.Target(
        reference=reference, kernel=partial(kernel, **bound) if bound else kernel, space=space, **more
    )
