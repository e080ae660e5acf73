"""A short, depthwise, causal convolution. Needs `fla-core` 0.5; `fla_causal_conv1d_states.py` is for 0.6."""

from fla.modules.conv import causal_conv1d
from torch import Tensor
from torch.nn.functional import conv1d, pad, silu

import warpcheck as wc


def reference(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
    y = conv1d(pad(x.mT, (weight.shape[1] - 1, 0)), weight[:, None], bias, groups=len(weight)).mT
    return silu(y) if activation else y


def kernel(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
    return causal_conv1d(x, weight, bias, activation=activation)[0]


inputs = {"x": wc.tensor("B T D", grad=True), "weight": wc.tensor("D W", grad=True)}
inputs |= {"bias": wc.tensor("D", optional=True, grad=True), "activation": wc.choice(None, "silu")}
space = wc.Space(dims={"B": 2, "T": 1024, "D": 256, "W": wc.dim(4, among=(2, 3, 4))}, inputs=inputs)
waive = {"other-dtypes": "it always computes in float32"}
conv = wc.Target(reference=reference, kernel=kernel, space=space, waive=waive)
