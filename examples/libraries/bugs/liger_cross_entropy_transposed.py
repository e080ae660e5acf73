"""liger-kernel 0.8.7: `LigerCrossEntropyLoss` gives transposed logits a wrong gradient.

Expected: the gradient of PyTorch's cross entropy.
Actual: the logits themselves.
"""

import torch
from liger_kernel.transformers import LigerCrossEntropyLoss

transposed = torch.tensor([[1.0, 2.0], [3.0, 5.0]], device="cuda").T
target = torch.tensor([0, 1], device="cuda")


def gradient(loss: torch.nn.Module, logits: torch.Tensor) -> torch.Tensor:
    logits = logits.clone().requires_grad_()  # The clone keeps the strides.
    return torch.autograd.grad(loss(logits, target), logits)[0]


expected = gradient(torch.nn.CrossEntropyLoss(), transposed)
control = gradient(LigerCrossEntropyLoss(), transposed.contiguous())
torch.testing.assert_close(control, expected, msg="The control, with contiguous logits, failed")

actual = gradient(LigerCrossEntropyLoss(), transposed)
print(f"expected {expected.tolist()}\nactual   {actual.tolist()}")
torch.testing.assert_close(actual, expected)
