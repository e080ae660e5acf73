"""fla-core 0.6.2: `fused_recurrent_gated_oja_rule` takes `use_qk_l2norm_in_kernel=False` for True.

Expected: one step from a zero state gives (q . k) v, which is 6.
Actual: 1, as if q and k had been normalized.
"""

import torch
from fla.ops.gated_oja_rule import fused_recurrent_gated_oja_rule

q, k, v = (torch.full((1, 1, 1, 1), value, device="cuda") for value in (2.0, 3.0, 1.0))
expected = (q * k).sum(-1, keepdim=True) * v

control, _ = fused_recurrent_gated_oja_rule(q, k, v)
torch.testing.assert_close(control, expected, msg="The control, without the keyword, failed")

actual, _ = fused_recurrent_gated_oja_rule(q, k, v, use_qk_l2norm_in_kernel=False)
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
