"""fla-core 0.6.2: `fused_recurrent_hgrn` rounds its final state to the inputs' dtype.

Expected: float32, as from `naive_recurrent_hgrn`.
Actual: bfloat16.
"""

import torch
from fla.ops.hgrn import fused_recurrent_hgrn
from fla.ops.hgrn.naive import naive_recurrent_hgrn

x = torch.ones(1, 2, 4, dtype=torch.bfloat16, device="cuda")
expected = naive_recurrent_hgrn(x, -x, output_final_state=True)[1]
actual = fused_recurrent_hgrn(x, -x, output_final_state=True)[1]
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
