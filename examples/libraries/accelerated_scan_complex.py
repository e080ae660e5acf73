"""The complex scan `x[t] = forget[t] * x[t-1] + inputs[t]`. Needs `accelerated-scan`."""

import torch
from accelerated_scan.complex import scan

import warpcheck as wc


def reference(forget: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    states = [torch.zeros_like(inputs[..., 0])]
    for gate, token in zip(forget.unbind(-1), inputs.unbind(-1), strict=True):
        states.append(gate * states[-1] + token)
    return torch.stack(states[1:], -1)


space = wc.Space(
    dims={"batch": 2, "channels": 16, "seq_len": 4096},
    inputs={
        "forget": wc.tensor("batch channels seq_len", values=wc.values.gate(), dtype="complex64", grad=True),
        "inputs": wc.tensor("batch channels seq_len", dtype="complex64", grad=True),
    },
    layouts=["contiguous"],
)
accelerated_scan_complex = wc.Target(reference=reference, kernel=scan, space=space)
