"""liger-kernel 0.8.7: a second backward pass through `LigerSiLUMulFunction` is silently wrong.

Expected: the first pass's gradient again, or an error that refuses the second pass.
Actual: another gradient, computed from inputs that the first pass overwrote.
"""

import sys

import torch
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

a, b = (torch.full((1, 1), value, device="cuda", requires_grad=True) for value in (1.0, 2.0))
(expected,) = torch.autograd.grad(torch.nn.functional.silu(a) * b, a)

out = LigerSiLUMulFunction.apply(a.clone(), b.clone())
(control,) = torch.autograd.grad(out, a, retain_graph=True)
torch.testing.assert_close(control, expected, msg="The control, the first pass, failed")

try:
    (actual,) = torch.autograd.grad(out, a)
except RuntimeError as error:
    print(f"The second pass is refused: {error}")
    sys.exit()
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
