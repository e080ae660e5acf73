"""liger-kernel 0.8.7: group norm adds its parameters' gradients over the batch in 16 bits.

Expected: the bias's gradient is the sum of the upstream gradient, 1,024 samples of 4 ones: 4,096.
Actual: 1,024 in bfloat16, where the sum stops growing (group_norm.py:256-257 and 177-178).
"""

import torch
from liger_kernel.ops.group_norm import LigerGroupNormFunction


def bias_gradient(dtype: torch.dtype) -> float:
    x = torch.arange(4, device="cuda").to(dtype).repeat(1024, 1, 1)
    weight, bias = (torch.ones(1, dtype=dtype, device="cuda", requires_grad=True) for _ in range(2))
    out = LigerGroupNormFunction.apply(x, weight, bias, 1, 1, 1e-6)
    return torch.autograd.grad(out, bias, torch.ones_like(out))[0].item()


expected = 4096
assert bias_gradient(torch.float32) == expected, "The control, in float32, failed"
actual = bias_gradient(torch.bfloat16)
print(f"expected {expected}\nactual   {actual}")
assert actual == expected
