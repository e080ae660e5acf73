"""RMS norm, as in Llama and Gemma. Needs `liger-kernel`."""

from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(
    x: Tensor, weight: Tensor | None, eps: float, offset: float, casting: str, in_place: bool
) -> Tensor:
    y = functional.rms_norm(x.float(), x.shape[-1:], eps=eps)
    return (y if weight is None else y * (offset + weight.float())).to(x.dtype)


inputs = {
    "x": wc.tensor("*rows D", grad=True),
    "weight": wc.tensor("D", grad=True, optional=True),
    "eps": 1e-6,
    "offset": wc.choice(0.0, 1.0),
}
inputs |= {"casting": wc.choice("llama", "gemma"), "in_place": False}
space = wc.Space(
    dims={"rows": 16, "D": wc.dim(256, max=65536)}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"]
)
liger_rms_norm = wc.Target(reference=reference, kernel=LigerRMSNormFunction.apply, space=space)
