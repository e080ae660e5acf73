"""RWKV-4 from an empty state. Needs `fla-core`."""

import torch
from fla.ops.rwkv4 import fused_recurrent_rwkv4
from torch import Tensor

import warpcheck as wc


def reference(w: Tensor, u: Tensor, k: Tensor, v: Tensor) -> Tensor:
    steps = torch.arange(k.shape[1], device=k.device)
    age = (steps[:, None] - steps)[..., None]
    scores = k.float()[:, None] + torch.where(age == 0, u.float(), (1 - age) * w.float().exp())
    weights = scores.masked_fill(age < 0, -torch.inf).softmax(2)
    return (weights * v[:, None]).sum(2).to(v.dtype)


def kernel(w: Tensor, u: Tensor, k: Tensor, v: Tensor) -> Tensor:
    # A numerator, a denominator, and the logarithm of their common scale.
    state = k.new_zeros(len(k), 3, 1, k.shape[2])
    state[:, 2] = torch.finfo(k.dtype).min
    return fused_recurrent_rwkv4(w, u, k, v, state)[0]


inputs = {
    "w": wc.tensor("D", grad=True, values=wc.values.interval(-8, 3)),
    "u": wc.tensor("D", grad=True),
    "k": wc.tensor("B T D", grad=True),
    "v": wc.tensor("B T D", grad=True),
}
space = wc.Space(dims={"B": 2, "T": 32, "D": 64}, inputs=inputs, dtypes=["float32", "bfloat16"])
fla_recurrent_rwkv4 = wc.Target(reference=reference, kernel=kernel, space=space)
