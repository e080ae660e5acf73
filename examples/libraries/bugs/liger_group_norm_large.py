"""liger-kernel 0.8.7: the group norm's offsets overflow past 2^31 elements. Needs 9 GiB.

Expected: alternating 1 and -1 are normalized to themselves.
Actual: an illegal memory access, or an unwritten last sample (group_norm.py:56-57).
"""

import torch
from liger_kernel.ops.group_norm import LigerGroupNormFunction

CHANNELS, GROUPS, PIXELS = 128, 32, 256 * 256
FITS = 2**31 // (CHANNELS * PIXELS)
x = torch.ones(FITS + 1, CHANNELS, PIXELS, dtype=torch.bfloat16, device="cuda")
x[..., ::2] = -1
weight = torch.ones(CHANNELS, dtype=torch.bfloat16, device="cuda")

for batch in (FITS, FITS + 1):  # The first is the control.
    print(f"batch {batch}\nexpected {x[batch - 1, 0, :4]}")
    actual = LigerGroupNormFunction.apply(x[:batch], weight, 0 * weight, CHANNELS, GROUPS, 1e-6)[-1].clone()
    print(f"actual   {actual[0, :4]}")
    torch.testing.assert_close(actual, x[batch - 1])
    torch.cuda.empty_cache()
