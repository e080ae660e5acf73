"""Rotary embeddings, with an offset for each sequence. Needs `fla-core`."""

import torch
from fla.modules.rotary import rotary_embedding
from fla.modules.rotary.ops import rotary_embedding_ref
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import ALL_DTYPES, dense_and_ragged


def dense(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, seqlen_offsets: Tensor) -> Tensor:
    places = seqlen_offsets[:, None] + torch.arange(x.shape[1], device=x.device)
    return rotary_embedding_ref(x, cos[places], sin[places], interleaved)


table = wc.tensor("T+ahead R", values=wc.values.interval(-1, 1))
inputs = {"x": wc.tensor("B T H 2*R+plain-1", grad=True), "cos": table, "sin": table}
keywords = {
    "interleaved": wc.choice(False, True),
    "seqlen_offsets": wc.tensor("N", values=wc.values.indices("ahead")),
}
dims = {"T": 32, "H": 2, "R": wc.dim(16, max=64), "plain": wc.dim(1, max=128), "ahead": 8}
space = dense_and_ragged(dims, inputs, keywords, dtypes=ALL_DTYPES)
reference = wc.per_sequence(dense, packed="x", states="seqlen_offsets")
fla_rotary = wc.Target(reference=reference, kernel=rotary_embedding, space=space)
