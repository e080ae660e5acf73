"""liger-kernel 0.8.7: neighborhood attention has no backward pass for a head size of 8 or less.

Expected: the gradient of plain attention, since the window covers all four tokens.
Actual: the forward pass is right, and the backward pass raises Triton's CompilationError.
"""

import torch
from liger_kernel.ops.fused_neighborhood_attention import LigerFusedNeighborhoodAttentionFunction

WINDOW = 7
TF32 = {"atol": 2e-2, "rtol": 2e-2}

torch.manual_seed(0)
for head_size in (16, 8):  # The first is the control.
    q, k, v = (torch.randn(1, 1, 4, head_size, device="cuda", requires_grad=True) for _ in range(3))
    plain = (q @ k.mT / head_size**0.5).softmax(-1) @ v
    out = LigerFusedNeighborhoodAttentionFunction.apply(q, k, v, WINDOW)
    torch.testing.assert_close(out, plain, **TF32)

    (expected,) = torch.autograd.grad(plain.sum(), q)
    print(f"head size {head_size}\nexpected {expected[0, 0, 0, :4]}")
    (actual,) = torch.autograd.grad(out.sum(), q)
    print(f"actual   {actual[0, 0, 0, :4]}")
    torch.testing.assert_close(actual, expected, **TF32)
