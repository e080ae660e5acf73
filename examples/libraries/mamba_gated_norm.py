"""Layer or RMS norm over groups, with a gate before or after it. Needs `mamba-ssm`."""

from typing import Any

from torch import Tensor
from torch.nn import functional

import warpcheck as wc
from examples.libraries.common.mamba import triton_ops

ops = triton_ops("layernorm_gated")


def kernel(*args: Any, **kwargs: Any) -> Any:
    return ops.layernorm_fn(*args, **kwargs)


def reference(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    z: Tensor | None,
    eps: float,
    size: int,
    gate_last: bool,
    rms: bool,
) -> Tensor:
    gate = 1 if z is None else functional.silu(z.float())
    y = (x.float() if gate_last else x.float() * gate).unflatten(-1, (-1, size))
    y = (functional.rms_norm if rms else functional.layer_norm)(y, [size], eps=eps).flatten(-2) * weight
    y = y if bias is None else y + bias
    return (y * gate if gate_last else y).to(x.dtype)


inputs = {
    "x": wc.tensor("rows G*D", grad=True),
    "weight": wc.tensor("G*D", grad=True),
    "bias": wc.tensor("G*D", grad=True, optional=True),
    "z": wc.tensor("rows G*D", grad=True, optional=True),
}
inputs |= {"eps": 1e-5, "size": "D", "gate_last": wc.choice(False, True), "rms": wc.choice(True, False)}
space = wc.Space(
    dims={"rows": 16, "G": 2, "D": wc.dim(1024, max=16384)},
    inputs=inputs,
    dtypes=["float32", "bfloat16", "float16"],
)
mamba_gated_norm = wc.Target(reference=reference, kernel=kernel, space=space)
