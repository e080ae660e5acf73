"""Attention within a dilated window. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.fused_neighborhood_attention import LigerFusedNeighborhoodAttentionFunction
from torch import Tensor

import warpcheck as wc


def reference(q: Tensor, k: Tensor, v: Tensor, window: int, dilation: int) -> Tensor:
    steps = torch.arange(q.shape[2], device=q.device)
    distance = (steps[:, None] - steps).abs()
    near = (distance <= window // 2 * dilation) & (distance % dilation == 0)
    return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~near, -torch.inf).softmax(-1) @ v


inputs = {name: wc.tensor("B H T D", grad=True) for name in "qkv"} | {
    "window": wc.choice(7, 3),
    "dilation": wc.choice(1, 2),
}
# Its backward pass does not compile for a D of 8 or less.
space = wc.Space(
    dims={"B": 2, "H": 2, "T": 64, "D": wc.dim(32, min=9, max=128)},
    inputs=inputs,
    dtypes=["float32", "bfloat16"],
)
liger_neighborhood_attention = wc.Target(
    reference=reference, kernel=LigerFusedNeighborhoodAttentionFunction.apply, space=space, precision="tf32"
)
