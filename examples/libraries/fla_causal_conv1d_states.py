"""The short convolution, with states, a residual and ragged batches. Needs `fla-core`."""

import torch
from fla.modules.causal_conv1d import causal_conv1d
from torch import Tensor
from torch.nn import functional

import warpcheck as wc
from examples.libraries.common.recurrences import ALL_DTYPES, dense_and_ragged


def dense(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    initial_state: Tensor | None,
    output_final_state: bool,
    activation: str | None,
) -> tuple[Tensor, Tensor]:
    width, length = weight.shape[1], x.shape[1]
    past = x.new_zeros(len(x), *weight.shape) if initial_state is None else initial_state
    history = torch.cat([past, x.mT], -1)
    y = (history.float().unfold(-1, width, 1)[:, :, 1:] * weight[:, None]).sum(-1).mT
    y = y if bias is None else y + bias
    y = functional.silu(y) if activation else y
    return (y if residual is None else y + residual).to(x.dtype), history[..., length:]


inputs = {
    "x": wc.tensor("B T D", grad=True),
    "weight": wc.tensor("D W", grad=True),
    "bias": wc.tensor("D", grad=True, optional=True),
}
inputs |= {
    "residual": wc.tensor("B T D", grad=True, optional=True),
    "initial_state": wc.tensor("N D W", grad=True, optional=True),
}
keywords = {"output_final_state": True, "activation": wc.choice(None, "silu")}
space = dense_and_ragged({"T": 160, "D": 64, "W": wc.dim(4, max=8)}, inputs, keywords, dtypes=ALL_DTYPES)
reference = wc.per_sequence(dense, packed="x residual", states="initial_state")
x, weight, states = (torch.randn(shape, requires_grad=True) for shape in [(1, 5, 8), (8, 4), (3, 8, 4)])
one_empty = {"output_final_state": True, "activation": None, "cu_seqlens": torch.tensor([0, 2, 2, 5])}
examples = [wc.call(x, weight, None, None, states, **one_empty)]
fla_causal_conv1d_states = wc.Target(
    reference=reference, kernel=causal_conv1d, space=space, examples=examples
)
