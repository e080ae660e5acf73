"""RMS norm times a gate. Needs `fla-core`."""

from fla.modules.norm.fused_norm_gate import rms_norm_gated
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(
    x: Tensor, g: Tensor, weight: Tensor | None, bias: Tensor | None, activation: str, residual: Tensor | None
) -> Tensor:
    y = functional.rms_norm(x.float() if residual is None else x.float() + residual, x.shape[-1:], eps=1e-6)
    y = y if weight is None else y * weight
    gate = functional.silu(g.float()) if activation == "swish" else g.float().sigmoid()
    return ((y if bias is None else y + bias) * gate).to(x.dtype)


inputs = {
    "x": wc.tensor("*rows D", grad=True),
    "g": wc.tensor("*rows D", grad=True),
    "weight": wc.tensor("D", grad=True, optional=True),
    "bias": wc.tensor("D", grad=True, optional=True),
}
inputs |= {
    "activation": wc.choice("swish", "sigmoid"),
    "residual": wc.tensor("*rows D", grad=True, optional=True),
}
space = wc.Space(
    dims={"rows": 32, "D": wc.dim(128, max=16384)}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"]
)
fla_rms_norm_gated = wc.Target(reference=reference, kernel=rms_norm_gated, space=space)
