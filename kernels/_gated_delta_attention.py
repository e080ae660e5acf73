"""Channel-gated delta attention, forward only."""

from pathlib import Path

import torch
from torch import Tensor

import warpcheck as wc
from kernels._arguments import check_input, check_like
from kernels._forward_only import forward_only

LIBRARY = wc.CudaLibrary(Path(__file__).with_name("gated_delta_attention.cu"))
MAX_HEAD_DIM = 128


def gated_delta_attention(
    q: Tensor, k: Tensor, v: Tensor, gate: Tensor, *, library: wc.CudaLibrary = LIBRARY
) -> Tensor:
    """Linear attention over (batch, seq_len, heads, head_dim), whose memory decays by value channel."""
    dtype = check_input("q", q, rank=4)
    shape = q.shape
    check_like("k", k, q, shape)
    check_like("v", v, q, shape)
    check_like("gate", gate, q, shape)
    if shape[3] > MAX_HEAD_DIM:
        raise ValueError(f"head_dim must be {MAX_HEAD_DIM} at the most, not {shape[3]}")

    def launch() -> Tensor:
        out = torch.empty_like(q, memory_format=torch.contiguous_format)
        if out.numel():
            layout = (*shape, *q.stride(), *k.stride(), *v.stride(), *gate.stride(), *out.stride())
            library.call("gated_delta_attention", q, k, v, gate, out, layout, dtype)
        return out

    return forward_only("gated_delta_attention", launch, q, k, v, gate)
