"""RWKV-6, in chunks. Needs `fla-core`."""

from fla.ops.rwkv6 import chunk_rwkv6
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recurrence, spaces


def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, w: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    return state * w.exp() + k * v.mT, read(state + u[..., None] * k * v.mT, q)


# Its backward pass does not compile for a V of 8 or less.
width = wc.dim(32, min=9, max=256)
space = spaces(
    chunked=True,
    width=width,
    w=wc.tensor("B T H K", grad=True, values=wc.values.log_gate()),
    u=wc.tensor("H K", grad=True),
)
fla_chunk_rwkv6 = wc.Target(reference=recurrence(step), kernel=chunk_rwkv6, space=space, precision="tf32")
