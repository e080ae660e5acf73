"""fla-core 0.6.2: `fused_recurrent_delta_rule` loses the gradient of a transposed initial state.

Expected: the same gradient as for a contiguous copy of the state.
Actual: None.
"""

import torch
from fla.ops import fused_recurrent_delta_rule

torch.manual_seed(0)
q, k, v = (torch.randn(1, 1, 1, 2, device="cuda") for _ in range(3))
beta = torch.full((1, 1, 1), 0.5, device="cuda")
transposed = torch.randn(1, 1, 2, 2, device="cuda").mT


def gradient(state: torch.Tensor) -> torch.Tensor | None:
    state = state.detach().requires_grad_()
    out, _ = fused_recurrent_delta_rule(q, k, v, beta, initial_state=state)
    out.sum().backward()
    return state.grad


expected, actual = gradient(transposed.contiguous()), gradient(transposed)
assert expected is not None, "The control, with a contiguous state, failed"
print(f"expected {expected}\nactual   {actual}")
assert actual is not None, "The initial state has no gradient"
torch.testing.assert_close(actual, expected)
