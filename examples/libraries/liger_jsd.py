"""The generalized Jensen-Shannon divergence, with ignored rows. Needs `liger-kernel`."""

import math
from functools import partial

import torch
from liger_kernel.ops.jsd import LigerJSDFunction
from torch import Tensor

import warpcheck as wc


def reference(student: Tensor, teacher: Tensor, labels: Tensor | None, beta: float) -> Tensor:
    log_q, log_p = student.float(), teacher.float()
    if beta in (0, 1):
        loss = log_q.exp() * (log_q - log_p) if beta else log_p.exp() * (log_p - log_q)
    else:
        log_m = torch.logaddexp(log_p + math.log(beta), log_q + math.log(1 - beta))
        loss = beta * log_p.exp() * (log_p - log_m) + (1 - beta) * log_q.exp() * (log_q - log_m)
    kept = torch.ones_like(loss[:, 0], dtype=torch.bool) if labels is None else labels != -100
    return ((loss * kept[:, None]).sum() / kept.sum().clamp(min=1)).to(student.dtype)


rows = partial(wc.tensor, "rows vocab", transform=lambda x: x.log_softmax(-1))
inputs = {"student": rows(grad=True), "teacher": rows()}
inputs |= {
    "labels": wc.tensor("rows", values=wc.values.indices("vocab", padding=-100), optional=True),
    "beta": wc.choice(0.5, 0.0, 1.0, 0.1),
}
space = wc.Space(dims={"rows": 8, "vocab": 1000}, inputs=inputs, dtypes=["float32", "bfloat16", "float16"])
liger_jsd = wc.Target(reference=reference, kernel=LigerJSDFunction.apply, space=space)
