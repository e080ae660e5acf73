"""The projection onto the simplex, along any axis. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.sparsemax import LigerSparsemaxFunction
from torch import Tensor

import warpcheck as wc


def reference(x: Tensor, dim: int) -> Tensor:
    scores = x.float().movedim(dim, -1)
    scores = scores - scores.detach().amax(-1, keepdim=True)
    counts = torch.arange(1, scores.shape[-1] + 1, device=x.device)
    threshold = ((scores.sort(descending=True).values.cumsum(-1) - 1) / counts).max(-1, keepdim=True).values
    return (scores - threshold).relu().movedim(-1, dim).to(x.dtype)


inputs = {"x": wc.tensor("A B C", grad=True), "dim": wc.choice(-1, 0, 1)}
space = wc.Space(dims={"A": 2, "B": 4, "C": 64}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
liger_sparsemax = wc.Target(reference=reference, kernel=LigerSparsemaxFunction.apply, space=space)
