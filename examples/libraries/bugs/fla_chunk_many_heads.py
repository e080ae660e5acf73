"""fla-core 0.6.2: `chunk_retention` cannot run where batch times heads exceeds 65,535.

Expected: with one token of ones, every output is 16 / sqrt(16) = 4.
Actual: "Triton Error [CUDA]: invalid argument", since that product is a grid's second axis (chunk_o.py:575).
"""

import torch
from fla.ops.retention import chunk_retention

for batch in (4095, 4096):  # The first is the control.
    ones = torch.ones(batch, 1, 16, 16, dtype=torch.bfloat16, device="cuda")
    expected = 4 * ones
    print(f"batch {batch}, 16 heads\nexpected {expected[-1, 0, -1, :4]}")
    actual = chunk_retention(ones, ones, ones)[0]
    print(f"actual   {actual[-1, 0, -1, :4]}")
    torch.testing.assert_close(actual, expected)
