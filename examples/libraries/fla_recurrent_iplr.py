"""The identity-plus-low-rank delta rule, step by step. Needs `fla-core`."""

from fla.ops.generalized_delta_rule import fused_recurrent_iplr_delta_rule
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recall, recurrence, spaces


def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    state = state + b * recall(state, a) + k * v.mT
    return state, read(state, q)


# With `b` opposed to `a`, the state stays bounded.
opposed = wc.tensor("B T H K", grad=True, values=wc.values.gate(), transform=lambda b, a: -a * b)
space = spaces(a=wc.tensor("B T H K", grad=True, values=wc.values.unit_norm()), b=opposed)
fla_recurrent_iplr = wc.Target(
    reference=recurrence(step), kernel=fused_recurrent_iplr_delta_rule, space=space
)
