"""liger-kernel 0.8.7: neighborhood attention's offsets overflow past 2^31 scores. Needs 16 GiB.

Expected: ones, as any mean of values that are all 1.
Actual: an illegal memory access, or a wrong last sequence (fused_neighborhood_attention.py:188).
"""

import torch
from liger_kernel.ops.fused_neighborhood_attention import LigerFusedNeighborhoodAttentionFunction

HEADS, TOKENS, WINDOW = 8, 4096, 7
FITS = 2**31 // (HEADS * TOKENS * TOKENS)

for batch in (FITS, FITS + 1):  # The first is the control.
    ones = torch.ones(batch, HEADS, TOKENS, 32, dtype=torch.bfloat16, device="cuda")
    print(f"batch {batch}\nexpected {ones[-1, 0, :4, 0]}")
    actual = LigerFusedNeighborhoodAttentionFunction.apply(ones, ones, ones, WINDOW)
    print(f"actual   {actual[-1, 0, :4, 0]}")
    torch.testing.assert_close(actual, ones)
    torch.cuda.empty_cache()
