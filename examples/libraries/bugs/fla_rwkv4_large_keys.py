"""fla-core 0.6.2: in bfloat16, RWKV-4's gradients go wrong as the keys grow.

Expected: the same gradient after adding 96 to every key, since the keys are a softmax's scores.
Actual: ten times the error of small keys. The backward pass reads each step's exponent rounded to bfloat16.
"""

import torch
from fla.ops.rwkv4 import fused_recurrent_rwkv4

STEPS, CHANNELS = 32, 32

torch.manual_seed(0)
w, u = torch.full((CHANNELS,), -2.0, device="cuda"), torch.zeros(CHANNELS, device="cuda")
# Multiples of a half, which bfloat16 holds exactly up to 128.
keys = (2 * torch.randn(1, STEPS, CHANNELS, device="cuda")).round() / 2
values = torch.randn(1, STEPS, CHANNELS, device="cuda").bfloat16()


def gradient(shift: float, dtype: torch.dtype) -> torch.Tensor:
    k = (keys + shift).to(dtype).requires_grad_()
    state = k.new_zeros(1, 3, 1, CHANNELS)
    state[:, 2] = -1e30
    out = fused_recurrent_rwkv4(w, u, k, values.to(dtype), state)[0]
    return torch.autograd.grad(out.sum(), k)[0].float()


expected = gradient(0, torch.float32)
# The first two are controls.
for shift, dtype in ((96, torch.float32), (0, torch.bfloat16), (96, torch.bfloat16)):
    error = float((gradient(shift, dtype) - expected).norm() / expected.norm())
    print(f"keys + {shift} in {dtype}: the gradient is off by {error:.2%}")
    assert error < 0.01
