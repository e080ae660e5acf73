"""PyTorch's 16-bit kernels: `torch.compile`, fused attention, cuBLAS and cuDNN, with default settings."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as f
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.calibration import library, norms
from benchmarks.calibration.entry import Entry, stored
from benchmarks.calibration.sixteen_bit.spaces import among, space
from warpcheck.model.parts import LAYOUTS


def residual_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return norms.rms_norm(total, weight), total


def biased_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return f.gelu(x + bias)


def capped_log_softmax(x: Tensor) -> Tensor:
    return (30 * (x / 30).tanh()).log_softmax(-1)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    k, v = (part.repeat_interleave(q.shape[1] // k.shape[1], 1) for part in (k, v))
    return norms.causal_scores(q, k).softmax(-1) @ v if causal else norms.attention(q, k, v)


@cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    library.prepare_to_compile()
    inductor = importlib.import_module("torch._inductor.config")
    # The run's other jobs have the other cores, and each further configuration is another compile.
    inductor.compile_threads, inductor.triton.autotune_pointwise = 1, False
    return torch.compile(function, dynamic=True, fullgraph=True)


def _compiled(name: str, function: Callable[..., Any], **inputs: str) -> Entry:
    # Another layout, a size of 1 and two equal sizes would each compile again.
    dims = {"rows": among(13, 2, 3, 5, 8, 24, 33, 60, 150), "width": among(1000, 17, 96, 251, 768, 2049)}
    return Entry(
        f"inductor/{name}",
        function,
        lambda *tensors: _compile(function)(*tensors),
        space(dims, layouts=("contiguous",), **inputs),
        needs=("triton",),
    )


def _attention(
    name: str, backend: SDPBackend, dims: dict[str, Any], layouts: tuple[str, ...], *, causal: bool = False
) -> Entry:
    """Each of `h` heads of keys serves `group` heads of queries."""

    def kernel(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return f.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.size(1) > k.size(1))

    limit = "b * h * group * queries * keys <= 2**16"
    inputs = space(dims, (limit,), layouts, q="b h*group queries d", k="b h keys d", v="b h keys d")
    return Entry(f"attention/{name}", stored(partial(attention, causal=causal)), kernel, inputs)


def _library(name: str, function: Callable[..., Any], dims: dict[str, Any], **inputs: str) -> Entry:
    return Entry(name, stored(function), function, space(dims, layouts=LAYOUTS, **inputs))


# The fused attention kernels need aligned rows whose elements are adjacent.
_ROWS_INTACT = ("contiguous", "permuted")
_LENGTH = among(33, 1, 2, 7, 17, 48, 63, 64, 65, 100, 127, 129, 200, 257)
_FREE = {"b": among(1, 2), "h": among(1, 2), "d": among(32, 16, 40, 64, 128), "queries": _LENGTH}
_CROSS = _FREE | {"keys": _LENGTH, "group": "1"}
_SQUARE = _FREE | {"keys": "queries", "group": "1"}
_GROUPED = _SQUARE | {"group": among(2, 4)}
# cuDNN compiles its attention for each shape and layout.
_FEW = {"b": "1", "d": "64", "queries": among(64, 40, 136), "keys": "queries"}
_SIDE = among(64, 1, 7, 17, 33, 48, 100, 128, 129, 256)
_PRODUCT = {"m": _SIDE, "k": _SIDE, "n": _SIDE}
_CHANNELS = {"c": among(8, 3, 16, 32), "filters": among(16, 5, 32)}

ENTRIES = [
    _compiled("residual-rms-norm", residual_rms_norm, x="rows width", residual="rows width", weight="width"),
    _compiled("biased-gelu", biased_gelu, x="rows width", bias="width"),
    _compiled("capped-log-softmax", capped_log_softmax, x="rows width"),
    _attention("cudnn-causal-grouped", SDPBackend.CUDNN_ATTENTION, _FEW | {"h": "1", "group": "2"},
               ("contiguous",), causal=True),
    _attention("flash", SDPBackend.FLASH_ATTENTION, _CROSS, _ROWS_INTACT),
    _attention("flash-causal-grouped", SDPBackend.FLASH_ATTENTION, _GROUPED, _ROWS_INTACT, causal=True),
    _attention("cudnn", SDPBackend.CUDNN_ATTENTION, _FEW | {"h": "2", "group": "1"}, ("contiguous",)),
    _attention("efficient-causal", SDPBackend.EFFICIENT_ATTENTION, _SQUARE, _ROWS_INTACT, causal=True),
    _attention("efficient", SDPBackend.EFFICIENT_ATTENTION, _CROSS, _ROWS_INTACT),
    _library("cublas/bmm", torch.bmm, {"b": among(2, 3, 5), **_PRODUCT}, x="b m k", y="b k n"),
    # cuBLAS may split so long a sum, and PyTorch lets it add the parts in 16 bits.
    _library("cublas/long-mm", torch.mm,
             {"m": among(16, 1, 8, 33), "k": among(4096, 1000, 2049, 8192), "n": among(16, 3, 8, 24)},
             x="m k", y="k n"),
    _library("cudnn/strided-conv1d", partial(f.conv1d, stride=2, padding=2),
             _CHANNELS | {"length": among(100, 5, 33, 64, 257)}, x="2 c length", weight="filters c 5"),
    _library("cublas/addmm", torch.addmm, _PRODUCT, bias="n", x="m k", y="k n"),
    _library("cudnn/conv2d", partial(f.conv2d, padding=1), _CHANNELS | {"side": among(9, 4, 16)},
             x="2 c side side+1", weight="filters c 3 3", bias="filters"),
]  # fmt: skip
