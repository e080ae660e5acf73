"""Gated DeltaNet 2, in chunks. Needs `fla-core`."""

from fla.ops.gdn2 import chunk_gdn2
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recall, recurrence, spaces


def step(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, b: Tensor, w: Tensor
) -> tuple[Tensor, Tensor]:
    state = state * g.exp()
    state = state + k * ((w * v).mT - recall(state, b * k))
    return state, read(state, q)


gates = {
    "g": wc.tensor("B T H K", grad=True, values=wc.values.log_gate()),
    "b": wc.tensor("B T H K", grad=True, values=wc.values.gate()),
}
gates["w"] = wc.tensor("B T H V", grad=True, values=wc.values.gate())
space = spaces(chunked=True, k=wc.tensor("B T H K", grad=True, values=wc.values.unit_norm()), **gates)
fla_chunk_gdn2 = wc.Target(reference=recurrence(step), kernel=chunk_gdn2, space=space, precision="tf32")
