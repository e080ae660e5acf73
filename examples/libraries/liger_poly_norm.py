"""A weighted sum of the normalized powers of its input. Needs `liger-kernel`."""

from liger_kernel.ops.poly_norm import LigerPolyNormFunction
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(x: Tensor, weight: Tensor, bias: Tensor, eps: float, in_place: bool) -> Tensor:
    powers = (functional.rms_norm(x.float() ** power, x.shape[-1:], eps=eps) for power in (3, 2, 1))
    return (sum(w * power for w, power in zip(weight, powers, strict=True)) + bias).to(x.dtype)


inputs = {
    "x": wc.tensor("rows D", grad=True),
    "weight": wc.tensor("3", grad=True),
    "bias": wc.tensor([], grad=True),
    "eps": 1e-6,
    "in_place": False,
}
space = wc.Space(
    dims={"rows": 16, "D": wc.dim(256, max=65536)}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"]
)
liger_poly_norm = wc.Target(reference=reference, kernel=LigerPolyNormFunction.apply, space=space)
