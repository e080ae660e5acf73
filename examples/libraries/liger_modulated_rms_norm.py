"""RMS norm with a scale and a shift for each sequence. Needs `liger-kernel`."""

from liger_kernel.ops.modulated_rms_norm import LigerModulatedRMSNormFunction
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(
    x: Tensor,
    weight: Tensor | None,
    scale: Tensor,
    shift: Tensor | None,
    eps: float,
    offset: float,
    casting: str,
    in_place: bool,
) -> Tensor:
    y = functional.rms_norm(x.float(), x.shape[-1:], eps=eps)
    y = (y if weight is None else y * (offset + weight.float())) * (1 + scale.float()[:, None])
    return (y if shift is None else y + shift[:, None]).to(x.dtype)


inputs = {
    "x": wc.tensor("B T D", grad=True),
    "weight": wc.tensor("D", grad=True, optional=True),
    "scale": wc.tensor("B D", grad=True),
    "shift": wc.tensor("B D", grad=True, optional=True),
    "eps": 1e-6,
}
inputs |= {"offset": wc.choice(0.0, 1.0), "casting": wc.choice("llama", "gemma"), "in_place": False}
space = wc.Space(
    dims={"B": 2, "T": 8, "D": wc.dim(256, max=65536)},
    inputs=inputs,
    dtypes=["float32", "bfloat16", "float16"],
)
liger_modulated_rms_norm = wc.Target(
    reference=reference, kernel=LigerModulatedRMSNormFunction.apply, space=space
)
