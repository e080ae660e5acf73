"""fla-core 0.6.2: `fused_attnres` does not compile for one feature, with Triton 3.6.

Expected: ones, as the mean of three residuals of ones.
Actual: "PassManager::run failed".
"""

import torch
from fla.ops.attnres import fused_attnres

for features in (2, 1):  # The first is the control.
    ones = torch.ones(features, device="cuda")
    residuals = [torch.ones(1, features, device="cuda") for _ in range(3)]
    print(f"{features} features\nexpected {residuals[0]}")
    actual = fused_attnres(ones, residuals, ones, ones)
    print(f"actual   {actual}")
    torch.testing.assert_close(actual, residuals[0])
