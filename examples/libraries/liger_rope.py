"""Rotary embeddings of queries and keys, over all or part of each head. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.rope import LigerRopeFunction
from torch import Tensor

import warpcheck as wc


def reference(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    half = cos.shape[-1] // 2
    cos, sin = cos[:, None, :, :half], sin[:, None, :, :half]
    parts = (x.tensor_split([half, 2 * half], -1) for x in (q, k))
    return tuple(torch.cat([a * cos - b * sin, b * cos + a * sin, rest], -1) for a, b, rest in parts)


# It rotates in place where the layout allows.
inputs = {
    "q": wc.tensor("B H*G T D", grad=True, scratch=True),
    "k": wc.tensor("B H T D", grad=True, scratch=True),
}
table = wc.tensor("tables T 2*R", values=wc.values.interval(-1, 1))
dims = {"B": 2, "T": 16, "H": 2, "G": 2, "R": 16, "D": "2 * R + plain", "tables": "1 if shared else B"}
options = {"plain": wc.choice(0, 6), "shared": wc.choice(True, False)}
space = wc.Space(
    dims=dims,
    inputs=inputs | {"cos": table, "sin": table},
    options=options,
    dtypes=["float32", "bfloat16", "float16"],
)
liger_rope = wc.Target(
    reference=reference, kernel=LigerRopeFunction.apply, space=space, scratch_upstream=True
)
