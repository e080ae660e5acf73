"""causal-conv1d 1.7.0: a slice along the sequence crashes the kernel, where its length is a multiple of 8.

Expected: the same result as for a contiguous copy.
Actual: "misaligned address". The length alone selects 16-byte loads (causal_conv1d_fwd.cu:142).
"""

import torch
from causal_conv1d import causal_conv1d_fn

torch.manual_seed(0)
whole = torch.randn(1, 2, 11, dtype=torch.bfloat16, device="cuda")
weight = torch.randn(2, 4, device="cuda")

for length in (7, 8):  # The first is the control.
    x = whole[..., :length]
    expected = causal_conv1d_fn(x.contiguous(), weight)
    print(f"length {length}\nexpected {expected[0, 1]}")
    actual = causal_conv1d_fn(x, weight)
    print(f"actual   {actual[0, 1]}")
    torch.testing.assert_close(actual, expected)
