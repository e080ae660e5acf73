"""Liger-Kernel's layer norm. Needs `liger-kernel`."""

from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from torch.nn import functional

import warpcheck as wc

liger_layer_norm = wc.Target(
    reference=lambda x, weight, bias, eps: functional.layer_norm(x, weight.shape, weight, bias, eps),
    kernel=LigerLayerNormFunction.apply,
    space=wc.Space(
        dims={"batch": 4, "seq_len": 512, "hidden": wc.dim(1024, max=65536)},
        inputs={
            "x": wc.tensor("batch seq_len hidden", grad=True),
            "weight": wc.tensor("hidden", grad=True),
            "bias": wc.tensor("hidden", grad=True),
            "eps": wc.choice(1e-6, 1e-5),
        },
    ),
    waive={"other-dtypes": "it converts nothing, and is only promised for float32 here"},
)
