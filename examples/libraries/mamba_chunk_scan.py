"""Mamba-2's chunked scan: with gradients, and with the states of a ragged batch. Needs `mamba-ssm`."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import warpcheck as wc
from examples.libraries.common.mamba import triton_ops

scan = triton_ops("ssd_combined").mamba_chunk_scan_combined


def reference(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    chunk: int,
    d: Tensor | None,
    z: Tensor | None,
    state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    b, c = (each.float().repeat_interleave(len(a) // each.shape[2], 2) for each in (b, c))
    state, outputs = 0 if state is None else state.float(), []
    for token, step, into, out_of in zip(*(each.unbind(1) for each in (x, dt.float(), b, c)), strict=True):
        state = (
            state * (step * a).exp()[..., None, None]
            + (step[..., None] * token)[..., None] * into[:, :, None]
        )
        outputs.append((state * out_of[:, :, None]).sum(-1))
    out = torch.stack(outputs, 1) + (0 if d is None else d[:, None] * x)
    return (out if z is None else out * functional.silu(z.float())).to(x.dtype), state


def kernel(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    chunk: int,
    d: Tensor | None,
    z: Tensor | None,
    state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    return scan(x, dt, a, b, c, chunk, d, z, initial_states=state, return_final_states=True)


def ragged_reference(
    x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, chunk: int, state: Tensor | None, ends: Tensor
) -> tuple[Tensor, Tensor]:
    """The initial state belongs to the first sequence."""
    parts = []
    for start, end in pairwise(ends.tolist()):
        xs, dts, bs, cs = (each[:, start:end] for each in (x, dt, b, c))
        parts.append(reference(xs, dts, a, bs, cs, chunk, None, None, None if start else state))
    outputs, states = zip(*parts, strict=True)
    return torch.cat(outputs, 1), torch.cat(states).to(x.dtype)


def ragged_kernel(
    x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, chunk: int, state: Tensor | None, ends: Tensor
) -> tuple[Tensor, Tensor]:
    owners = torch.repeat_interleave(ends.diff()).int()[None]
    return scan(
        x,
        dt,
        a,
        b,
        c,
        chunk,
        initial_states=state,
        seq_idx=owners,
        cu_seqlens=ends,
        return_varlen_states=True,
    )


def shared_inputs(grad: bool) -> dict[str, Any]:
    tensor = partial(wc.tensor, grad=grad)
    inputs = {"x": tensor("B T H P"), "dt": tensor("B T H", values=wc.values.interval(0.001, 1))}
    inputs["a"] = tensor("H", values=wc.values.interval(-16, -0.01), dtype="float32")
    return inputs | {"b": tensor("B T G N"), "c": tensor("B T G N"), "chunk": wc.choice(64, 32, 256)}


dims = {"B": 2, "T": 160, "G": 1, "per_group": 2, "H": "G * per_group", "P": 32, "N": wc.dim(16, max=256)}
inputs = shared_inputs(grad=True) | {
    "d": wc.tensor("H", grad=True, dtype="float32", optional=True),
    "z": wc.tensor("B T H P", grad=True, optional=True),
    "state": wc.tensor("B H P N", grad=True, optional=True),
}
space = wc.Space(dims=dims, inputs=inputs, dtypes=["bfloat16", "float32"])
mamba_chunk_scan = wc.Target(reference=reference, kernel=kernel, space=space, precision="tf32")

inputs = shared_inputs(grad=False) | {"state": None}
inputs["ends"] = wc.tensor("S+1", values=wc.values.cu_seqlens("T", empty=False))
dims |= {"B": wc.dim(1, fixed=True), "S": 3}
ragged = partial(wc.Space, dims=dims, dtypes=["bfloat16", "float32"], where="S <= T")
space = {"fresh": ragged(inputs=inputs), "resumed": ragged(inputs=inputs | {"state": wc.tensor("B H P N")})}
x, b, c = torch.randn(3, 1, 4, 1, 16)
dt, state, ends = torch.full((1, 4, 1), 0.1), torch.randn(1, 1, 16, 16), torch.tensor([0, 2, 4]).int()
examples = [(x, dt, -torch.ones(1), b, c, 64, state, ends)]
mamba_ragged_states = wc.Target(
    reference=ragged_reference, kernel=ragged_kernel, space=space, precision="tf32", examples=examples
)
