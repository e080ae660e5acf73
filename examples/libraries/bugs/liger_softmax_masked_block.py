"""liger-kernel 0.8.7: `LigerSoftmax` fails on a row whose first 65,536 columns are masked.

Expected: 0 in the masked columns, and 0.25 in each of the other four.
Actual: NaN in every column.
"""

import torch
from liger_kernel.transformers import LigerSoftmax

x = torch.zeros(1, 65_540, device="cuda")
x[:, :65_536] = -torch.inf
expected = x.softmax(-1)

control = LigerSoftmax()(x.flip(-1)).flip(-1)
torch.testing.assert_close(control, expected, msg="The control, with the mask at the end, failed")

actual = LigerSoftmax()(x)
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
