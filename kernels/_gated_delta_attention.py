"""Channel-gated delta attention, forward only."""

from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor

import warpcheck as wc
from kernels._arguments import DTYPES, check_input, check_like
from kernels._forward_only import forward_only

LIBRARY = wc.CudaLibrary(Path(__file__).with_name("gated_delta_attention.cu"))
MAX_HEAD_DIM = 128


def gated_delta_attention(
    q: Tensor, k: Tensor, v: Tensor, gate: Tensor, *, library: wc.CudaLibrary = LIBRARY
) -> Tensor:
    """Linear attention over (batch, seq_len, heads, head_dim), whose memory decays by value channel."""
    # The kernel takes less time than this function, so the usual call is kept short.
    shape, dtype = q.shape, q.dtype
    are_alike = shape == k.shape == v.shape == gate.shape and dtype is k.dtype is v.dtype is gate.dtype
    if not (are_alike and len(shape) == 4 and dtype in DTYPES):
        check_input("q", q, rank=4)
        for name, tensor in (("k", k), ("v", v), ("gate", gate)):
            check_like(name, tensor, q, shape)
    if shape[3] > MAX_HEAD_DIM:
        raise ValueError(f"head_dim must be {MAX_HEAD_DIM} at the most, not {shape[3]}")
    if torch.is_grad_enabled() and (
        q.requires_grad or k.requires_grad or v.requires_grad or gate.requires_grad
    ):
        # Autograd runs this with gradients off.
        again = partial(gated_delta_attention, q, k, v, gate, library=library)
        return forward_only("gated_delta_attention", again, q, k, v, gate)

    if q.is_contiguous() and k.is_contiguous() and v.is_contiguous() and gate.is_contiguous():
        out, layout = torch.empty_like(q), _contiguous_layout(shape)
    else:
        out = torch.empty_like(q, memory_format=torch.contiguous_format)
        layout = (*shape, *q.stride(), *k.stride(), *v.stride(), *gate.stride(), *out.stride())
    if 0 not in shape:
        library.call("gated_delta_attention", q, k, v, gate, out, layout, DTYPES[dtype])
    return out


@lru_cache(maxsize=64)
def _contiguous_layout(shape: torch.Size) -> tuple[int, ...]:
    _, length, heads, width = shape
    return (*shape, *(length * heads * width, heads * width, width, 1) * 5)
