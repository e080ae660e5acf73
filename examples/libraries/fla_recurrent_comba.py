"""Comba, step by step and with grouped heads. Needs `fla-core`."""

from fla.ops.comba import fused_recurrent_comba
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recall, recurrence, spaces


def step(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, p: Tensor, g: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    state = state * g.exp() + beta * k * (v.mT - recall(state, p))
    return state, read(state, q)


keys = {"k": wc.tensor("B T H K", values=wc.values.unit_norm())}
keys["p"] = wc.tensor("B T H K", values=wc.values.gate(), transform=lambda p, k: k * p)
gates = {
    "g": wc.tensor("B T HV", values=wc.values.log_gate()),
    "beta": wc.tensor("B T HV", values=wc.values.gate()),
}
space = spaces(grad=False, grouped=True, **keys, **gates)
fla_recurrent_comba = wc.Target(reference=recurrence(step), kernel=fused_recurrent_comba, space=space)
