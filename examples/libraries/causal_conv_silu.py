"""A causal convolution and SiLU in 16 bits. Needs `--extension` with causal-conv1d's source."""

from functools import partial

from causal_conv1d import causal_conv1d_fn
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    padded = functional.pad(x.float(), (weight.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=len(weight))).to(x.dtype)


inputs = {
    "x": wc.tensor("batch dim seq_len", grad=True),
    "weight": wc.tensor("dim width", grad=True, dtype="float32"),
    "bias": wc.tensor("dim", grad=True, dtype="float32", optional=True),
}
# The backward pass works in chunks of 1,024 steps.
dims = {"batch": 1, "dim": wc.dim(8, multiple_of=8), "seq_len": 1025, "width": wc.dim(2, among=(2, 3, 4))}
space = wc.Space(dims=dims, inputs=inputs, dtypes=["bfloat16", "float16"], layouts=["contiguous"])
causal_conv_silu = wc.Target(
    reference=reference, kernel=partial(causal_conv1d_fn, activation="silu"), space=space
)
