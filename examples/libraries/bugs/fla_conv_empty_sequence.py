"""fla-core 0.6.2: `causal_conv1d` drops part of the gradient of an empty sequence's initial state.

Expected: an empty sequence's final state is its initial state, so the gradient of its sum is all ones.
Actual: the first column is 0.
"""

import torch
from fla.modules.causal_conv1d import causal_conv1d

torch.manual_seed(0)
x, weight = torch.randn(1, 1, 1, device="cuda"), torch.randn(1, 4, device="cuda")
initial = torch.randn(2, 1, 4, device="cuda", requires_grad=True)
cu_seqlens = torch.tensor([0, 0, 1], device="cuda")

out, final = causal_conv1d(x, weight, initial_state=initial, output_final_state=True, cu_seqlens=cu_seqlens)
assert torch.equal(final[0], initial[0]), "The control, the forward pass, failed"
(out.sum() + final.sum()).backward()

expected, actual = torch.ones_like(initial[0]), initial.grad[0]
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
