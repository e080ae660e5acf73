"""Softmax, also of rows whose first columns are masked. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from torch import Tensor

import warpcheck as wc


def masked(x: Tensor, share: float) -> Tensor:
    return x.masked_fill(torch.arange(x.shape[-1], device=x.device) < int(share * x.shape[-1]), -torch.inf)


def kernel(x: Tensor, share: float) -> Tensor:
    return LigerSoftmaxFunction.apply(masked(x, share))


inputs = {"x": wc.tensor("rows D", grad=True), "share": wc.choice(0.0, 0.9)}
space = wc.Space(dims={"rows": 2, "D": 80000}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
# A whole block of 65,536 columns is masked.
examples = [(torch.randn(1, 80000), 0.9)]
liger_softmax = wc.Target(
    reference=lambda x, share: masked(x, share).softmax(-1), kernel=kernel, space=space, examples=examples
)
