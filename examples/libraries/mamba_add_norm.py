"""Layer or RMS norm of a sum of scaled rows, a second input and a residual. Needs `mamba-ssm`."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional

import warpcheck as wc
from examples.libraries.common.mamba import triton_ops

ops = triton_ops("layer_norm")


def kernel(*args: Any, **kwargs: Any) -> Any:
    return ops.layer_norm_fn(*args, **kwargs)


def reference(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    is_rms_norm: bool,
    prenorm: bool,
    x1: Tensor | None = None,
    rowscale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    total = x.float() if rowscale is None else x.float() * rowscale[:, None]
    total = sum((each for each in (x1, residual) if each is not None), total)
    y = (functional.rms_norm if is_rms_norm else functional.layer_norm)(
        total, weight.shape, eps=1e-6
    ) * weight
    return (y if bias is None else y + bias).to(x.dtype), total.to(x.dtype)


inputs = {
    "x": wc.tensor("rows D", grad=True),
    "weight": wc.tensor("D", grad=True),
    "bias": wc.tensor("D", grad=True, optional=True),
    "residual": wc.tensor("rows D", grad=True, optional=True),
}
options = {"is_rms_norm": wc.choice(True, False), "prenorm": True}
space_with = partial(
    wc.Space,
    dims={"rows": 16, "D": wc.dim(256, max=16384)},
    inputs=inputs,
    dtypes=["float32", "bfloat16", "float16"],
)
# It refuses `x1` together with `rowscale`.
space = {
    "scaled": space_with(keywords=options | {"rowscale": wc.tensor("rows", optional=True)}),
    "parallel": space_with(keywords=options | {"x1": wc.tensor("rows D", grad=True)}),
}
mamba_add_norm = wc.Target(reference=reference, kernel=kernel, space=space)
