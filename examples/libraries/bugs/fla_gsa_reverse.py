"""fla-core 0.6.2: `fused_recurrent_gsa` is wrong with `g=None` and `reverse=True`.

Expected: with one slot and equal scores, each output is the mean of the values so far: [2, 3] in reverse.
Actual: [2.5, 1.5], from gates that were normalized in the forward direction.
"""

import torch
from fla.ops.gsa import fused_recurrent_gsa

q = k = s = torch.ones(1, 2, 1, 1, device="cuda")
v = torch.tensor([1.0, 3.0], device="cuda").view(1, 2, 1, 1)


def running_mean(x: torch.Tensor) -> torch.Tensor:
    return x.flatten().cumsum(0) / torch.arange(1, x.numel() + 1, device=x.device)


control = fused_recurrent_gsa(q, k, v, s)[0].flatten()
torch.testing.assert_close(control, running_mean(v), msg="The control, in the forward direction, failed")

expected = running_mean(v.flip(1)).flip(0)
actual = fused_recurrent_gsa(q, k, v, s, reverse=True)[0].flatten()
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
