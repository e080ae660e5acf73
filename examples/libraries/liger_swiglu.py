"""SwiGLU, with its two multipliers. Needs `liger-kernel`."""

from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(a: Tensor, b: Tensor, gate_scale: float, out_scale: float) -> Tensor:
    return functional.silu(a * gate_scale) * b * out_scale


# The backward pass writes its gradients over both inputs.
inputs = {
    "a": wc.tensor("*rows D", grad=True, scratch=True),
    "b": wc.tensor("*rows D", grad=True, scratch=True),
}
inputs |= {"gate_scale": wc.choice(1.0, 0.5), "out_scale": wc.choice(1.0, 2.0)}
space = wc.Space(
    dims={"rows": 16, "D": wc.dim(256, max=65536)}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"]
)
liger_swiglu = wc.Target(reference=reference, kernel=LigerSiLUMulFunction.apply, space=space)
