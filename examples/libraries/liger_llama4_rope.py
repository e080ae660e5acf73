"""Llama 4's rotary embeddings, with shared positions or those of each sequence. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.llama4_rope import LigerLlama4RopeFunction
from torch import Tensor

import warpcheck as wc


def reference(q: Tensor, k: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angles.cos()[:, :, None], angles.sin()[:, :, None]
    pairs = ((x[..., ::2], x[..., 1::2]) for x in (q, k))
    return tuple(
        torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2).to(q.dtype) for a, b in pairs
    )


def kernel(q: Tensor, k: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    return LigerLlama4RopeFunction.apply(q, k, torch.complex(angles.cos(), angles.sin()))


# It rotates in place where the layout allows.
inputs = {
    "q": wc.tensor("B T H*G 2*R", grad=True, scratch=True),
    "k": wc.tensor("B T H 2*R", grad=True, scratch=True),
}
inputs["angles"] = wc.tensor("tables T R", values=wc.values.interval(-4, 4), dtype="float32")
dims = {"B": 2, "T": 8, "H": 2, "G": 2, "R": 16, "tables": "1 if shared else B"}
space = wc.Space(
    dims=dims,
    inputs=inputs,
    options={"shared": wc.choice(True, False)},
    dtypes=["float32", "bfloat16", "float16"],
)
# One decoded token, from heads-first tensors.
examples = [
    (torch.randn(2, 4, 1, 8).transpose(1, 2), torch.randn(2, 2, 1, 8).transpose(1, 2), torch.rand(1, 1, 4))
]
liger_llama4_rope = wc.Target(
    reference=reference, kernel=kernel, space=space, scratch_upstream=True, examples=examples
)
