"""The total variation distance, with ignored rows. Needs `liger-kernel`."""

from functools import partial

import torch
from liger_kernel.ops.tvd import LigerTVDLossFunction
from torch import Tensor

import warpcheck as wc


def reference(p: Tensor, q: Tensor, labels: Tensor | None, reduction: str) -> Tensor:
    kept = torch.ones_like(p[:, 0], dtype=torch.bool) if labels is None else labels != -100
    loss, rows = (p.float() - q.float()).abs() / 2 * kept[:, None], kept.sum().clamp(min=1)
    return (
        loss
        if reduction == "none"
        else loss.sum() / {"sum": 1, "batchmean": rows, "mean": rows * p.shape[1]}[reduction]
    )


def kernel(p: Tensor, q: Tensor, labels: Tensor | None, reduction: str) -> Tensor:
    return LigerTVDLossFunction.apply(p, q, labels, reduction)


rows = partial(wc.tensor, "rows vocab", transform=lambda x: x.softmax(-1))
inputs = {
    "p": rows(grad=True),
    "q": rows(),
    "labels": wc.tensor("rows", values=wc.values.indices("vocab", padding=-100), optional=True),
}
inputs["reduction"] = wc.choice("batchmean", "sum", "mean", "none")
space = wc.Space(dims={"rows": 8, "vocab": 1000}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
liger_tvd = wc.Target(reference=reference, kernel=kernel, space=space)
