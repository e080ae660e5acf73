"""Activations in fast math, and operators with ties and jumps."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.calibration.arithmetic import (
    fast_cos,
    fast_exp,
    fast_log,
    fast_sigmoid,
    fast_sin,
    fast_tanh,
    serial,
    split,
)
from benchmarks.calibration.entry import entries, short, space
from benchmarks.calibration.sums import ROWS, matmul, split_k


def tanh_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + fast_tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def softplus(x: Tensor) -> Tensor:
    return torch.where(x > 20, x, fast_log(1 + fast_exp(x.clamp(max=20))))


def rotary(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    rates = 10000 ** -(torch.arange(x.shape[1], device=x.device).float() / x.shape[1])
    angles = torch.arange(len(x), device=x.device).float()[:, None] * rates
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return x * cos - y * sin, x * sin + y * cos


def fast_rotary(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    rates = fast_exp(torch.arange(x.shape[1]).to(x) * (-math.log(10000) / x.shape[1]))
    angles = torch.arange(len(x)).to(x)[:, None] * rates
    return x * fast_cos(angles) - y * fast_sin(angles), x * fast_sin(angles) + y * fast_cos(angles)


def last_argmax(x: Tensor) -> Tensor:
    return (torch.arange(x.shape[-1], device=x.device) * (x == x.amax(-1, keepdim=True))).amax(-1)


def bitonic_sort(x: Tensor) -> tuple[Tensor, Tensor]:
    """Descending, with the last of a tie first."""
    width, levels = x.shape[-1], (x.shape[-1] - 1).bit_length()
    lanes = torch.arange(1 << levels, device=x.device)
    keys = functional.pad(x.detach(), (0, len(lanes) - width), value=-math.inf)
    places = torch.where(lanes < width, lanes, -lanes).expand(keys.shape)
    for block, gap in ((2 << level, 1 << step) for level in range(levels) for step in range(level, -1, -1)):
        other_keys, other_places = keys[..., lanes ^ gap], places[..., lanes ^ gap]
        other_leads = (other_keys > keys) | ((other_keys == keys) & (other_places > places))
        swaps = other_leads == ((lanes & gap == 0) == (lanes & block == 0))
        keys, places = other_keys.where(swaps, keys), other_places.where(swaps, places)
    return x.gather(-1, places[..., :width]), places[..., :width]


def top_from_the_end(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values, places = x.flip(-1).sort(descending=True, stable=True)
    return values[..., :count], x.shape[-1] - 1 - places[..., :count]


def quantize(x: Tensor) -> Tensor:
    return (x / (x.abs().amax(-1, keepdim=True).clamp(min=1e-3) / 127)).round().clamp(-127, 127)


def by_reciprocal(x: Tensor) -> Tensor:
    return (x * (127 / x.abs().amax(-1, keepdim=True).clamp(min=1e-3)) + 0.5).floor()


_X = space(ROWS, x="rows width")
_WIDE = space(ROWS, ("width >= 4",), x="rows width")
_LAYER = space({"m": 8, "k": 64, "n": 8}, ("m * k * n <= 2**19",), a="m k", b="k n")

ENTRIES = [
    *entries("gelu", functional.gelu, _X, erf=lambda x: 0.5 * x * (1 + torch.erf(x * 0.5**0.5))),
    *entries("tanh-gelu", lambda x: functional.gelu(x, approximate="tanh"), _X, fast=tanh_gelu),
    *entries("silu", functional.silu, _X, fast=lambda x: x * fast_sigmoid(x),
             by_tanh=lambda x: 0.5 * x * (1 + torch.tanh(0.5 * x))),
    *entries("tanh", torch.tanh, _X, fast=fast_tanh),
    *entries("sigmoid", torch.sigmoid, _X, fast=fast_sigmoid),
    *entries("softplus", functional.softplus, _X, fast=softplus),
    *entries("mish", functional.mish, _X, fast=lambda x: x * fast_tanh(softplus(x))),
    *entries("elu", functional.elu, _X, fast=lambda x: torch.where(x > 0, x, fast_exp(x.clamp(max=0)) - 1)),
    *entries("exp", torch.exp, _X, fast=fast_exp),
    *entries("rotary", rotary, space(ROWS, x="rows width", y="rows width"), fast=fast_rotary),
    *entries("argmax", lambda x: x.argmax(-1), _X,
             first_of_a_tie=lambda x: x.shape[-1] - 1 - last_argmax(x.flip(-1))),
    *entries("top-k", lambda x: tuple(x.topk(4)), _WIDE, last_of_a_tie=lambda x: top_from_the_end(x, 4)),
    *entries("sort", lambda x: tuple(x.sort(descending=True)), _X, last_of_a_tie=bitonic_sort),
    *entries("max-pool", lambda x: functional.max_pool1d(x, 3, 2), _WIDE,
             shared_gradient=lambda x: x.unfold(-1, 3, 2).amax(-1),
             last_of_a_tie=lambda x: x.unfold(-1, 3, 2).flip(-1).max(-1).values),
    *entries("linear-relu", lambda a, b: (a @ b).relu(), _LAYER,
             serial=lambda a, b: matmul(serial, a, b).clamp(min=0),
             split_k=lambda a, b: short(split_k(a, b)).relu()),
    *entries("linear-argmax", lambda a, b: (a @ b).argmax(-1), _LAYER,
             serial=lambda a, b: last_argmax(matmul(serial, a, b))),
    *entries("above-mean", lambda x: (x > x.mean(-1, keepdim=True)).sum(-1), _X,
             split=lambda x: (x * x.shape[-1] > split(x)[:, None]).sum(-1)),
    *entries("quantize", lambda x: quantize(x).to(torch.int8), _X,
             reciprocal=lambda x: by_reciprocal(x).to(torch.int8)),
]  # fmt: skip
