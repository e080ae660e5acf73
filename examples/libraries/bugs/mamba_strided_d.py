"""mamba-ssm 2.3.2.post1: with `z`, the chunk scan accepts a strided `D` only in the forward pass.

Expected: with B = C = 0 the output is D x silu(z), so the gradient of x is D silu(z).
Actual: the forward pass is right, and the backward pass raises AssertionError.
"""

import torch
from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined

CHUNK = 64
BFLOAT16 = {"atol": 0.03, "rtol": 0}
x = torch.ones(1, CHUNK, 2, 64, dtype=torch.bfloat16, device="cuda", requires_grad=True)
z = torch.ones_like(x)
B = C = torch.zeros(1, CHUNK, 1, 64, dtype=torch.bfloat16, device="cuda")
dt, A = torch.full((1, CHUNK, 2), 0.1, device="cuda"), -torch.ones(2, device="cuda")
strided = torch.arange(1.0, 5.0, device="cuda")[::2]
expected = strided[:, None] * torch.nn.functional.silu(z.float())

for D in (strided.contiguous(), strided):  # The first is the control.
    out = mamba_chunk_scan_combined(x, dt, A, B, C, CHUNK, D=D, z=z)
    torch.testing.assert_close(out.float(), expected * x, **BFLOAT16)
    print(f"stride {D.stride(0)}\nexpected {expected[0, 0, :, 0]}")
    actual = torch.autograd.grad(out, x, torch.ones_like(out))[0].float()
    print(f"actual   {actual[0, 0, :, 0]}")
    torch.testing.assert_close(actual, expected, **BFLOAT16)
