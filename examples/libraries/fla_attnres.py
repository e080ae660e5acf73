"""Attention over the residuals of earlier layers. Needs `fla-core`."""

from fla.ops.attnres import fused_attnres, naive_attnres
from torch import Tensor

import warpcheck as wc


def reference(query: Tensor, residuals: list[Tensor], *weights: Tensor | None) -> Tensor:
    return naive_attnres(query, [each.contiguous() for each in residuals], *weights)


inputs = {
    "query": wc.tensor("D", grad=True),
    "residuals": [wc.tensor("rows D", grad=True)] * 3,
    "weight": wc.tensor("D", grad=True),
    "output_weight": wc.tensor("D", grad=True, optional=True),
}
space = wc.Space(dims={"rows": 16, "D": 128}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
fla_attnres = wc.Target(reference=reference, kernel=fused_attnres, space=space)
