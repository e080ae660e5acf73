"""liger-kernel 0.8.7: Llama 4's RoPE gives every sequence the first sequence's positions.

Expected: each sequence turns by its own row of `freqs_cis`, which `Llama4TextRotaryEmbedding` makes
with the shape (batch, tokens, head size / 2).
Actual: both turn by the first row.
"""

import torch
from liger_kernel.transformers import liger_llama4_text_rotary_pos_emb as rope

# Two sequences of one token, with one head. Turning (1, 0) by an angle gives its cosine and sine.
x = torch.tensor([1.0, 0.0], device="cuda").repeat(2, 1, 1, 1)
angles = torch.tensor([1.0, 2.0], device="cuda").view(2, 1, 1)
freqs_cis = torch.complex(angles.cos(), angles.sin())
expected = torch.stack([angles.cos(), angles.sin()], -1)

control, _ = rope(x[1:].clone(), x[1:].clone(), freqs_cis[1:])
torch.testing.assert_close(control, expected[1:], msg="The control, the second sequence alone, failed")

actual, _ = rope(x.clone(), x.clone(), freqs_cis)
print(f"expected {expected.flatten()}\nactual   {actual.flatten()}")
torch.testing.assert_close(actual, expected)
