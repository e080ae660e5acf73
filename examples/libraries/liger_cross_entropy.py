"""Cross entropy, with class weights, smoothing and a soft cap. Needs `liger-kernel`."""

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(
    logits: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, reduction: str, cap: float | None
) -> Tensor:
    scores = logits.float() if cap is None else cap * (logits.float() / cap).tanh()
    weight = None if weight is None else weight.float()
    return functional.cross_entropy(
        scores, target, weight, reduction=reduction, label_smoothing=smoothing
    ).to(logits.dtype)


def kernel(
    logits: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, reduction: str, cap: float | None
) -> Tensor:
    return LigerCrossEntropyFunction.apply(logits, target, weight, -100, 0.0, smoothing, reduction, cap)[0]


# It keeps the gradient in the logits' memory.
inputs = {
    "logits": wc.tensor("rows vocab", grad=True, scratch=True),
    "target": wc.tensor("rows", values=wc.values.indices("vocab", padding=-100)),
}
inputs |= {
    "weight": wc.tensor("vocab", values=wc.values.interval(0.1, 4), optional=True),
    "smoothing": wc.choice(0.0, 0.1),
}
inputs |= {"reduction": wc.choice("sum", "mean", "none"), "cap": wc.choice(None, 30.0)}
space = wc.Space(dims={"rows": 8, "vocab": 5000}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
# The weights add up to more than float16 holds.
examples = [(torch.randn(1, 70000).half(), torch.tensor([3]), torch.ones(70000).half(), 0.1, "sum", None)]
liger_cross_entropy = wc.Target(
    reference=reference,
    kernel=kernel,
    space=space,
    waive={"second-backward": "it refuses one"},
    examples=examples,
)
