"""PyTorch's own operators as kernels: on the GPU against the CPU, and compiled against eager."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional as f

import warpcheck as wc
from benchmarks.calibration import norms, pointwise, sums
from benchmarks.calibration.entry import Entry, space

_MOST_COMPILES = 32
_X = space(sums.ROWS, x="rows width")
_XY = space(sums.ROWS, x="rows width", y="rows width")
_AFFINE = space(sums.ROWS, x="rows width", weight="width", bias="width")
_CHANNELS = space({"n": 4, "c": 3, "length": 16}, x="n c length", weight="c", bias="c")
_IMAGE = space({"c": 3, "h": 9, "w": 8}, x="1 c h w")
_FILTERS = space({"c": 4, "h": 9, "w": 8}, ("c <= 64",), x="2 c h w", weight="c c 3 3")
_HEADS = space({"h": 2, "t": 16, "d": 16}, ("t <= 520",), q="1 h t d", k="1 h t d", v="1 h t d")
_LABELS = space(sums.ROWS, x="rows width", label=wc.tensor("rows", values=wc.values.indices("width")))

OPERATORS: dict[str, tuple[Callable[..., Any], wc.Space]] = {
    "sum": (lambda x: x.sum(-1), _X),
    "column-mean": (lambda x: x.mean(0), _X),
    "variance": (lambda x: x.var(-1, correction=0), _X),
    "norm": (lambda x: torch.linalg.vector_norm(x, dim=-1), _X),
    "logsumexp": (lambda x: x.logsumexp(-1), _X),
    "cumsum": (lambda x: x.cumsum(-1), _X),
    "logcumsumexp": (lambda x: x.logcumsumexp(-1), _X),
    "softmax": (lambda x: x.softmax(-1), _X),
    "log-softmax": (lambda x: x.log_softmax(0), _X),
    "amax": (lambda x: x.amax(-1), _X),
    "argmax": (lambda x: x.argmax(-1), _X),
    "sort": (lambda x: tuple(x.sort()), _X),
    "top-k": (lambda x: tuple(x.topk(min(4, x.shape[-1]))), _X),
    "gelu": (f.gelu, _X),
    "silu": (f.silu, _X),
    "mish": (f.mish, _X),
    "softplus": (f.softplus, _X),
    "log-sigmoid": (f.logsigmoid, _X),
    "hardswish": (f.hardswish, _X),
    "swiglu": (lambda x, y: f.silu(x) * y, _XY),
    "rotary": (pointwise.rotary, _XY),
    "cosine": (f.cosine_similarity, _XY),
    "huber": (f.smooth_l1_loss, _XY),
    "cross-entropy": (f.cross_entropy, _LABELS),
    "layer-norm": (norms.layer_norm, _AFFINE),
    "rms-norm": (norms.rms_norm, space(sums.ROWS, x="rows width", weight="width")),
    "batch-norm": (norms.batch_norm, _CHANNELS),
    "group-norm": (lambda x, weight, bias: f.group_norm(x, 1, weight, bias), _CHANNELS),
    "matmul": (lambda x, y: x @ y.T, space({"m": 8, "k": 64, "n": 8}, x="m k", y="n k")),
    "conv2d": (partial(f.conv2d, padding=1), _FILTERS),
    "transposed-conv2d": (partial(f.conv_transpose2d, stride=2), _FILTERS),
    "max-pool": (lambda x: f.max_pool2d(x, 3, 2, 1), _IMAGE),
    "average-pool": (lambda x: f.avg_pool2d(x, 3, 2, 1), _IMAGE),
    "bilinear": (lambda x: f.interpolate(x, scale_factor=2, mode="bilinear"), _IMAGE),
    "attention": (partial(f.scaled_dot_product_attention, is_causal=True), _HEADS),
    "fft": (lambda x: torch.view_as_real(torch.fft.rfft(x.float())).to(x.dtype), _X),
}


def on_the_gpu() -> list[Entry]:
    """The runner keeps the reference on the CPU, so neither side runs the other's code."""
    return [
        Entry(f"cuda/{name}", function, function, inputs) for name, (function, inputs) in OPERATORS.items()
    ]


def prepare_to_compile() -> None:
    # Past its limit on recompiling, torch would run the eager operator, which is the reference itself.
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    torch._dynamo.config.recompile_limit = _MOST_COMPILES
    # The engine keeps the graph after a backward pass.
    importlib.import_module("torch._functorch.config").donated_buffer = False


def compiled() -> list[Entry]:
    prepare_to_compile()
    return [
        Entry(f"compiled/{name}", function, _compile(function), inputs)
        for name, (function, inputs) in OPERATORS.items()
    ]


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(lambda *arguments: function(*arguments), dynamic=True)
