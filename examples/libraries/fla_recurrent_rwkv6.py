"""RWKV-6, step by step and in either direction. Needs `fla-core`."""

from fla.ops.rwkv6 import fused_recurrent_rwkv6
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recurrence, spaces


def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, w: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    return state * w.exp() + k * v.mT, read(state + u[..., None] * k * v.mT, q)


space = spaces(
    w=wc.tensor("B T H K", grad=True, values=wc.values.log_gate()),
    u=wc.tensor("H K", grad=True),
    reverse=wc.choice(False, True),
)
fla_recurrent_rwkv6 = wc.Target(reference=recurrence(step), kernel=fused_recurrent_rwkv6, space=space)
