"""liger-kernel 0.8.7: `LigerCrossEntropyLoss` overflows with float16 class weights and label smoothing.

Expected: a loss of about 11, as with the same weights in float32.
Actual: inf, since the weights add up to more than float16 holds. PyTorch overflows too, if all is float16.
"""

import torch
from liger_kernel.transformers import LigerCrossEntropyLoss

CLASSES = 70_000
logits = torch.linspace(-1, 1, CLASSES, device="cuda").half()[None]
target = torch.tensor([CLASSES // 2], device="cuda")
weight = torch.ones(CLASSES, device="cuda")

expected = torch.nn.functional.cross_entropy(logits.float(), target, weight, label_smoothing=0.1).half()
control = LigerCrossEntropyLoss(weight=weight, label_smoothing=0.1)(logits, target)
torch.testing.assert_close(control, expected, msg="The control, with float32 weights, failed")

actual = LigerCrossEntropyLoss(weight=weight.half(), label_smoothing=0.1)(logits, target)
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
