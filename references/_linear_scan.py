import torch
from torch import Tensor


def linear_scan(a: Tensor, b: Tensor) -> Tensor:
    """`h[t] = a[t] * h[t-1] + b[t]` over (batch, seq_len, d_model), from a state of zero."""
    state = a.new_zeros(a.shape[0], a.shape[2])
    states = []
    # Indexing each step instead would make the backward pass quadratic in the length.
    for gate, value in zip(a.unbind(1), b.unbind(1), strict=True):
        state = gate * state + value
        states.append(state)
    return torch.stack(states, dim=1)
