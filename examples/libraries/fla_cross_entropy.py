"""Cross entropy for each token, with smoothing, a z-loss and a soft cap. Needs `fla-core`."""

from fla.modules.fused_cross_entropy import cross_entropy_loss
from torch import Tensor
from torch.nn import functional

import warpcheck as wc


def reference(
    logits: Tensor, target: Tensor, smoothing: float, scale: float, z_scale: float, cap: float | None
) -> Tensor:
    logits = logits.float() * scale
    logits = logits if cap is None else cap * (logits / cap).tanh()
    loss = functional.cross_entropy(logits, target, reduction="none", label_smoothing=smoothing)
    return loss + z_scale * logits.logsumexp(-1).square() * (target != -100)


inputs = {
    "logits": wc.tensor("rows vocab", grad=True),
    "target": wc.tensor("rows", values=wc.values.indices("vocab", padding=-100)),
}
inputs |= {"smoothing": wc.choice(0.0, 0.1), "scale": wc.choice(1.0, 0.5)}
inputs |= {"z_scale": wc.choice(0.0, 0.01), "cap": wc.choice(None, 30.0)}
space = wc.Space(dims={"rows": 8, "vocab": 5000}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
fla_cross_entropy = wc.Target(reference=reference, kernel=lambda *x: cross_entropy_loss(*x)[0], space=space)
