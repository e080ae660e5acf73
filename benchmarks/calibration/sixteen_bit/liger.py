"""Liger-Kernel's operators, as of `liger-kernel` 0.8.7.

Several write their results over their inputs or upstream gradients. A trial gives a GPU copies of both.
The references round their intermediates to 16 bits, as the eager layers that these kernels replace do.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as f

import warpcheck as wc
from benchmarks.calibration import norms
from benchmarks.calibration.entry import Entry
from benchmarks.calibration.sixteen_bit.spaces import ROWS, among, space
from benchmarks.calibration.sixteen_bit.triton_libraries import load

_HEAD_SIZE = 64
_IGNORED_LABEL = -100


def rotary(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    halves = (q.chunk(2, -1), k.chunk(2, -1))
    return tuple(torch.cat([x * cos - y * sin, y * cos + x * sin], -1) for x, y in halves)


def _function(module: str, name: str, *constants: Any) -> Callable[..., Any]:
    return lambda *tensors: load(f"liger_kernel.ops.{module}", name).apply(*tensors, *constants)


def _entry(name: str, reference: Callable[..., Any], kernel: Callable[..., Any], inputs: wc.Space) -> Entry:
    return Entry(f"liger/{name}", reference, kernel, inputs, needs=("triton", "liger_kernel"))


_losses = _function("cross_entropy", "LigerCrossEntropyFunction", None, _IGNORED_LABEL, 0.0, 0.0, "none")
_GATED = space(ROWS, gate="rows width", x="rows width")
# Logits whose last stride is not 1 get a wrong gradient: their copy does not ask for one.
_LABELS = space(
    ROWS,
    layouts=("contiguous", "sliced"),
    x="rows width",
    label=wc.tensor("rows", values=wc.values.indices("width")),
)
_TABLE = wc.tensor(f"1 t {_HEAD_SIZE // 2}", values=wc.values.interval(-1, 1))
_HEADS = space(
    {"t": among(17, 2, 7, 33, 60, 100)},
    q=f"1 4 t {_HEAD_SIZE}",
    k=f"1 2 t {_HEAD_SIZE}",
    cos=_TABLE,
    sin=_TABLE,
)

ENTRIES = [
    _entry("rms-norm", norms.rms_norm, _function("rms_norm", "LigerRMSNormFunction", norms.EPS),
           space(ROWS, x="rows width", weight="width")),
    _entry("cross-entropy", lambda x, label: f.cross_entropy(x, label, reduction="none"),
           lambda x, label: _losses(x, label)[0], _LABELS),
    _entry("layer-norm", norms.layer_norm, _function("layer_norm", "LigerLayerNormFunction", norms.EPS),
           space(ROWS, x="rows width", weight="width", bias="width")),
    _entry("swiglu", lambda gate, x: f.silu(gate) * x, _function("swiglu", "LigerSiLUMulFunction"), _GATED),
    _entry("softmax", lambda x: x.softmax(-1), _function("softmax", "LigerSoftmaxFunction"),
           space(ROWS, x="rows width")),
    _entry("geglu", lambda gate, x: f.gelu(gate, approximate="tanh") * x,
           _function("geglu", "LigerGELUMulFunction"), _GATED),
    _entry("rotary", rotary, _function("rope", "LigerRopeFunction", None, 1, _HEAD_SIZE), _HEADS),
]  # fmt: skip
