"""liger-kernel 0.8.7: in float16, group norm rounds its parameters' gradients to bfloat16.

Expected: the bias's gradient is the sum of the upstream gradient, 257, which float16 holds exactly.
Actual: 256 (group_norm.py:258 and 177-178).
"""

import torch
from liger_kernel.ops.group_norm import LigerGroupNormFunction


def bias_gradient(dtype: torch.dtype) -> float:
    x = torch.linspace(-1, 1, 257, device="cuda").to(dtype).view(1, 1, 257)
    weight, bias = (torch.ones(1, dtype=dtype, device="cuda", requires_grad=True) for _ in range(2))
    out = LigerGroupNormFunction.apply(x, weight, bias, 1, 1, 1e-6)
    return torch.autograd.grad(out, bias, torch.ones_like(out))[0].item()


expected = 257
assert bias_gradient(torch.float32) == expected, "The control, in float32, failed"
actual = bias_gradient(torch.float16)
print(f"expected {expected}\nactual   {actual}")
assert actual == expected
