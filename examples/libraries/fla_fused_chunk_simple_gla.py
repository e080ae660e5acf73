"""Linear attention with one gate for each head, in one chunked kernel. Needs `fla-core`."""

from fla.ops.simple_gla import fused_chunk_simple_gla
from torch import Tensor

import warpcheck as wc
from examples.libraries.common.recurrences import read, recurrence, spaces


def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor | None) -> tuple[Tensor, Tensor]:
    state = (state if g is None else state * g.exp()) + k * v.mT
    return state, read(state, q)


space = spaces(
    chunked=True, g=wc.tensor("B T H", grad=True, values=wc.values.log_gate(), dtype="float32", optional=True)
)
fla_fused_chunk_simple_gla = wc.Target(
    reference=recurrence(step), kernel=fused_chunk_simple_gla, space=space, precision="tf32"
)
