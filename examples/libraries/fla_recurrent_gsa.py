"""Gated slot attention, step by step and in either direction. Needs `fla-core`."""

import torch
from fla.ops.gsa import fused_recurrent_gsa
from fla.ops.gsa.naive import naive_recurrent_gsa
from torch import Tensor

import warpcheck as wc


def reference(q: Tensor, k: Tensor, v: Tensor, s: Tensor, g: Tensor | None, reverse: bool) -> Tensor:
    inputs = (x.flip(1) if reverse and x is not None else x for x in (q, k, v, s, g))
    out = naive_recurrent_gsa(*inputs)[0]
    return out.flip(1) if reverse else out


def kernel(q: Tensor, k: Tensor, v: Tensor, s: Tensor, g: Tensor | None, reverse: bool) -> Tensor:
    return fused_recurrent_gsa(q, k, v, s, g, reverse=reverse)[0]


inputs = {
    "q": wc.tensor("B T H K", grad=True),
    "k": wc.tensor("B T H K", grad=True),
    "v": wc.tensor("B T H V", grad=True),
    "s": wc.tensor("B T H M", grad=True),
}
inputs |= {
    "g": wc.tensor("B T H M", grad=True, values=wc.values.log_gate(), optional=True),
    "reverse": wc.choice(False, True),
}
space = wc.Space(
    dims={"B": 2, "T": 16, "H": 2, "K": 32, "V": 32, "M": 16},
    inputs=inputs,
    dtypes=["float32", "bfloat16", "float16"],
)
examples = [(*torch.randn(4, 1, 4, 1, 16), None, True)]
fla_recurrent_gsa = wc.Target(reference=reference, kernel=kernel, space=space, examples=examples)
