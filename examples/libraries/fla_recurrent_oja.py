"""The gated Oja rule, step by step and with grouped heads. Needs `fla-core`."""

import torch
from fla.ops.gated_oja_rule import fused_recurrent_gated_oja_rule
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recurrence, spaces


def step(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, gv: Tensor, beta: Tensor, use_qk_l2norm_in_kernel: bool
) -> tuple[Tensor, Tensor]:
    if use_qk_l2norm_in_kernel:
        q, k = (x * (x.square().sum(-2, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    state = state * gv.mT.exp()
    state = state + beta * (k - (state * v.mT).sum(-1, keepdim=True)) * v.mT
    return state, read(state, q)


rest = {
    "v": wc.tensor("B T HV V", values=wc.values.unit_norm()),
    "gv": wc.tensor("B T HV V", values=wc.values.log_gate()),
}
rest |= {
    "beta": wc.tensor("B T HV", values=wc.values.gate()),
    "use_qk_l2norm_in_kernel": wc.choice(True, False),
}
space = spaces(grad=False, grouped=True, width=wc.dim(32, max=128), **rest)
q, k = torch.randn(2, 1, 1, 1, 4)
gates = {"gv": -torch.ones_like(q), "beta": torch.ones(1, 1, 1), "use_qk_l2norm_in_kernel": False}
examples = [wc.call(q, k=k, v=torch.full_like(q, 0.5), **gates, initial_state=None, output_final_state=True)]
fla_recurrent_oja = wc.Target(
    reference=recurrence(step), kernel=fused_recurrent_gated_oja_rule, space=space, examples=examples
)
