"""Layer or RMS norm over groups, with a residual. Needs `fla-core`."""

from fla.modules.norm.layernorm import group_norm
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    prenorm: bool,
    is_rms_norm: bool,
    num_groups: int,
) -> tuple[Tensor, Tensor]:
    total = x.float() if residual is None else x.float() + residual
    y = total.unflatten(-1, (num_groups, -1))
    y = (functional.rms_norm if is_rms_norm else functional.layer_norm)(y, y.shape[-1:], eps=1e-5).flatten(
        -2
    ) * weight
    return (y if bias is None else y + bias).to(x.dtype), total.to(x.dtype)


inputs = {
    "x": wc.tensor("rows G*D", grad=True),
    "weight": wc.tensor("G*D", grad=True),
    "bias": wc.tensor("G*D", grad=True, optional=True),
    "residual": wc.tensor("rows G*D", grad=True, optional=True),
}
keywords = {"prenorm": True, "is_rms_norm": wc.choice(False, True), "num_groups": "G"}
space = wc.Space(
    dims={"rows": 32, "G": 4, "D": wc.dim(64, max=16384)},
    inputs=inputs,
    keywords=keywords,
    dtypes=["float32", "bfloat16", "float16"],
)
fla_group_norm = wc.Target(reference=reference, kernel=group_norm, space=space)
