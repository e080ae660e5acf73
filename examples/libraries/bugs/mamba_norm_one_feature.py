"""mamba-ssm 2.3.2.post1: the fused norm refuses a weight of one element whose stride is not 1.

Expected: a 1, as for a weight with stride 1.
Actual: an AssertionError (layer_norm.py:315).
"""

import torch
from mamba_ssm.ops.triton.layer_norm import rms_norm_fn

x = torch.ones(1, 1, device="cuda")
for stride in (1, 2):  # The first is the control.
    weight = torch.ones(stride, device="cuda")[::stride]
    print(f"stride {stride}\nexpected {x}")
    actual = rms_norm_fn(x, weight, None)
    print(f"actual   {actual}")
    torch.testing.assert_close(actual, x)
