"""Group norm in 16 bits. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.group_norm import LigerGroupNormFunction
from torch import Tensor

import warpcheck as wc


def reference(x: Tensor, weight: Tensor, bias: Tensor, channels: int, groups: int, eps: float) -> Tensor:
    return torch.group_norm(x.float(), groups, weight.float(), bias.float(), eps).to(x.dtype)


inputs = {
    "x": wc.tensor("B G*C L", grad=True),
    "weight": wc.tensor("G*C", grad=True),
    "bias": wc.tensor("G*C", grad=True),
    "channels": "G * C",
    "groups": "G",
    "eps": 1e-6,
}
space = wc.Space(dims={"B": 4, "G": 3, "C": 4, "L": 64}, inputs=inputs, dtypes=["float16", "bfloat16"])
# Each of many rows adds to the same gradients.
x, weight, bias = (torch.randn(shape).half().requires_grad_() for shape in [(500, 2, 4), 2, 2])
examples = [(x, weight, bias, 2, 1, 1e-6)]
liger_group_norm_half = wc.Target(
    reference=reference,
    kernel=LigerGroupNormFunction.apply,
    space=space,
    waive={"other-dtypes": "liger_group_norm.py has float32"},
    examples=examples,
)
