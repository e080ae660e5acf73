"""Liger-Kernel's group norm. Needs `liger-kernel`."""

from liger_kernel.ops.group_norm import LigerGroupNormFunction
from torch.nn import functional

import warpcheck as wc

liger_group_norm = wc.Target(
    reference=lambda x, weight, bias, _, groups, eps: functional.group_norm(x, groups, weight, bias, eps),
    kernel=LigerGroupNormFunction.apply,
    space=wc.Space(
        dims={"batch": 8, "groups": 8, "per_group": 4, "length": 1024, "channels": "groups * per_group"},
        inputs={
            "x": wc.tensor("batch channels length", grad=True),
            "weight": wc.tensor("channels", grad=True),
            "bias": wc.tensor("channels", grad=True),
            "num_channels": "channels",
            "num_groups": "groups",
            "eps": wc.choice(1e-6, 1e-5),
        },
    ),
    waive={"other-dtypes": "it is only promised for float32 here"},
)
