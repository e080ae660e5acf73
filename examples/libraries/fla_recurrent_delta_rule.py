"""The delta rule, step by step. Needs `fla-core`."""

from fla.ops.delta_rule import fused_recurrent_delta_rule
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recall, recurrence, spaces


def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    state = state + beta * k * (v.mT - recall(state, k))
    return state, read(state, q)


space = spaces(
    k=wc.tensor("B T H K", grad=True, values=wc.values.unit_norm()),
    beta=wc.tensor("B T H", grad=True, values=wc.values.gate()),
)
fla_recurrent_delta_rule = wc.Target(
    reference=recurrence(step), kernel=fused_recurrent_delta_rule, space=space
)
