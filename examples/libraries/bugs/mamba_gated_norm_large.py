"""mamba-ssm 2.3.2.post1: the gated norm's row offsets overflow past 2^31 elements. Needs 9 GiB.

Expected: every row of ones is normalized to ones.
Actual: an illegal memory access, or unwritten last rows (layernorm_gated.py:68-71 and 193-200).
"""

import torch
from mamba_ssm.ops.triton.layernorm_gated import rmsnorm_fn

WIDTH = 8192
FITS = 2**31 // WIDTH
x = torch.ones(FITS + 8, WIDTH, dtype=torch.bfloat16, device="cuda")
weight = torch.ones(WIDTH, dtype=torch.bfloat16, device="cuda")

for rows in (FITS, FITS + 8):  # The first is the control.
    expected = torch.nn.functional.rms_norm(x[rows - 8 : rows], [WIDTH], weight, 1e-6)
    print(f"{rows} rows\nexpected {expected[:, 0]}")
    actual = rmsnorm_fn(x[:rows], weight, None)[-8:].clone()
    print(f"actual   {actual[:, 0]}")
    torch.testing.assert_close(actual, expected)
    torch.cuda.empty_cache()
