"""mamba-ssm 2.3.2.post1: `selective_state_update` cannot be called with its defaults.

Expected: leaving out `D` and `dt_bias` is the same as passing zeros.
Actual: TypeError, if either is left out.
"""

import torch
from mamba_ssm.ops.triton.selective_state_update import selective_state_update

state = torch.ones(1, 1, 1, device="cuda")
x, dt, A, B, C = (torch.full((1, 1), value, device="cuda") for value in (2.0, 0.5, -1.0, 3.0, 4.0))
zeros = torch.zeros(1, device="cuda")
expected = C * (state[0] * (dt * A).exp() + dt * B * x)

control = selective_state_update(state.clone(), x, dt, A, B, C, D=zeros, dt_bias=zeros)
torch.testing.assert_close(control, expected, msg="The control, with zeros, failed")

print(f"expected {expected}")
actual = selective_state_update(state.clone(), x, dt, A, B, C)
print(f"actual   {actual}")
torch.testing.assert_close(actual, expected)
