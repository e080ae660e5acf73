"""fla-core 0.6.2: `chunk_gla` has no backward pass for values of 8 features or fewer.

Expected: the gradient of causal linear attention, since every gate is 1.
Actual: the forward pass is right, and the backward pass raises Triton's CompilationError.
The control's autotuning takes minutes with a cold cache.
"""

import torch
from fla.ops.gla import chunk_gla

TF32 = {"atol": 5e-2, "rtol": 2e-2}

torch.manual_seed(0)
for features in (16, 8):  # The first is the control.
    q, k = (torch.randn(1, 4, 1, 16, device="cuda", requires_grad=True) for _ in range(2))
    v = torch.randn(1, 4, 1, features, device="cuda")
    plain = (q[0, :, 0] @ k[0, :, 0].T / 4).tril() @ v[0, :, 0]
    out = chunk_gla(q, k, v, torch.zeros_like(q))[0][0, :, 0]
    torch.testing.assert_close(out, plain, **TF32)

    (expected,) = torch.autograd.grad(plain.sum(), q)
    print(f"V={features}\nexpected {expected[0, 0, 0, :4]}")
    (actual,) = torch.autograd.grad(out.sum(), q)
    print(f"actual   {actual[0, 0, 0, :4]}")
    torch.testing.assert_close(actual, expected, **TF32)
