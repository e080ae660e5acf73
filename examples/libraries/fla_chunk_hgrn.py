"""The gated scan of HGRN, in chunks. Needs `fla-core`."""

import torch
from fla.ops.hgrn import chunk_hgrn
from torch import Tensor

import warpcheck as wc


def reference(x: Tensor, g: Tensor, state: Tensor | None, output_final_state: bool) -> tuple[Tensor, Tensor]:
    states = [0 if state is None else state]
    for token, gate in zip(x.float().unbind(1), g.float().exp().unbind(1), strict=True):
        states.append(gate * states[-1] + token)
    return torch.stack(states[1:], 1).to(x.dtype), states[-1]


inputs = {"x": wc.tensor("B T D", grad=True), "g": wc.tensor("B T D", grad=True, values=wc.values.log_gate())}
inputs |= {"state": wc.tensor("B D", grad=True, dtype="float32", optional=True), "output_final_state": True}
space = wc.Space(dims={"B": 2, "T": 300, "D": 64}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
fla_chunk_hgrn = wc.Target(reference=reference, kernel=chunk_hgrn, space=space)
