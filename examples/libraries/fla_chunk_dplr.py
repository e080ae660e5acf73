"""The diagonal-plus-low-rank delta rule of RWKV-7, in chunks. Needs `fla-core`."""

from fla.ops.generalized_delta_rule import chunk_dplr_delta_rule
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recall, recurrence, spaces


def step(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, a: Tensor, b: Tensor, gk: Tensor
) -> tuple[Tensor, Tensor]:
    state = state * gk.exp() + b * recall(state, a) + k * v.mT
    return state, read(state, q)


# With `b` opposed to `a`, the state stays bounded.
opposed = wc.tensor("B T H K", grad=True, values=wc.values.gate(), transform=lambda b, a: -a * b)
decay = wc.tensor("B T H K", grad=True, values=wc.values.log_gate())
# Its backward pass does not compile for a V of 8 or less.
width = wc.dim(32, min=9, max=256)
space = spaces(
    chunked=True,
    width=width,
    a=wc.tensor("B T H K", grad=True, values=wc.values.unit_norm()),
    b=opposed,
    gk=decay,
)
fla_chunk_dplr = wc.Target(
    reference=recurrence(step), kernel=chunk_dplr_delta_rule, space=space, precision="tf32"
)
