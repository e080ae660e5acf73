"""One decoding step of Mamba, on chosen rows of a cache of states. Needs `mamba-ssm`."""

from typing import Any

from torch import Tensor
from torch.nn import functional

import warpcheck as wc
from examples.libraries.common.mamba import triton_ops

ops = triton_ops("selective_state_update")


def kernel(*args: Any, **kwargs: Any) -> Any:
    return ops.selective_state_update(*args, **kwargs)


def reference(
    cache: Tensor,
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    d: Tensor | None,
    z: Tensor | None,
    dt_bias: Tensor | None,
    dt_softplus: bool,
    rows: Tensor,
) -> Tensor:
    step = functional.softplus(dt.float() if dt_bias is None else dt.float() + dt_bias)[..., None]
    b, c = (each.repeat_interleave(x.shape[1] // each.shape[1], 1)[:, :, None] for each in (b, c))
    state = cache[rows] * (step * a).exp() + step * b * x[..., None]
    cache[rows] = state.to(cache.dtype)
    out = (state * c).sum(-1) + (0 if d is None else d * x)
    return (out if z is None else out * functional.silu(z.float())).to(x.dtype)


inputs = {"cache": wc.tensor("B+spare H P N"), "x": wc.tensor("B H P"), "dt": wc.tensor("B H P")}
inputs |= {
    "a": wc.tensor("H P N", values=wc.values.log_gate(), dtype="float32"),
    "b": wc.tensor("B G N"),
    "c": wc.tensor("B G N"),
}
inputs |= {
    "d": wc.tensor("H P", dtype="float32", optional=True),
    "z": wc.tensor("B H P", optional=True),
    "dt_bias": wc.tensor("H P", dtype="float32", optional=True),
    "dt_softplus": True,
}
inputs["rows"] = wc.tensor("B", values=wc.values.indices("B + spare", unique=True), dtype="int32")
dims = {"B": 2, "spare": 2, "G": 2, "per_group": 2, "H": "G * per_group", "P": 64, "N": 16}
mamba_state_update = wc.Target(
    reference=reference,
    kernel=kernel,
    space=wc.Space(dims=dims, inputs=inputs, dtypes=["float32", "bfloat16", "float16"]),
)
