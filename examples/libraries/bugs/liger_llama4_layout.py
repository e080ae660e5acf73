"""liger-kernel 0.8.7: Llama 4's RoPE is wrong for one token whose heads came first in memory.

Expected: a quarter turn takes each pair (a, b) to (-b, a).
Actual: the second sequence's last head is not turned, and the first sequence's is turned twice, in a race.
"""

import torch
from liger_kernel.transformers import liger_llama4_text_rotary_pos_emb as rope

values = torch.arange(1.0, 9.0, device="cuda")
usual = values.view(2, 1, 2, 2)  # Batch, tokens, heads, head size.
heads_first = values.view(2, 2, 1, 2).transpose(1, 2)
assert heads_first.is_contiguous() and torch.equal(heads_first, usual)
quarter_turn = torch.tensor([[[1j]]], device="cuda")
expected = torch.stack([-usual[..., 1], usual[..., 0]], -1)

# It works in place, so it gets clones. They keep the strides.
control, _ = rope(usual.clone(), usual.clone(), quarter_turn)
torch.testing.assert_close(control, expected, msg="The control, with the usual strides, failed")

actual, _ = rope(heads_first.clone(), heads_first.clone(), quarter_turn)
print(f"expected {expected.flatten()}\nactual   {actual.flatten()}")
torch.testing.assert_close(actual, expected)
