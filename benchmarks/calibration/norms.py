"""Normalizations, softmax, attention and losses."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import warpcheck as wc
from benchmarks.calibration.arithmetic import (
    atomic,
    fast_divide,
    fast_exp,
    fast_log,
    fast_rsqrt,
    serial,
    split,
    tree,
)
from benchmarks.calibration.entry import entries, short, space
from benchmarks.calibration.sums import ROWS, Sum

EPS = 1e-5


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias)


def two_pass(add: Sum, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - add(x)[..., None] * (1 / x.shape[-1])
    return centred * fast_rsqrt(add(centred * centred)[..., None] / x.shape[-1] + EPS) * weight + bias


def welford(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance, merged tile by tile."""
    count, mean, squares = 0, x.new_zeros(()), x.new_zeros(())
    for tile in x.split(max(x.shape[-1] // 12, 1), -1):
        size, own = tile.shape[-1], tile.mean(-1, keepdim=True)
        step, share = own - mean, size / (count + size)
        squares = squares + (tile - own).square().sum(-1, keepdim=True) + step * step * (count * share)
        count, mean = count + size, mean + step * share
    return mean, squares / count


def welford_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    mean, variance = welford(x)
    return (x - mean) / (variance + EPS).sqrt() * weight + bias


def folded_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """One multiplication and one addition an element."""
    mean, variance = welford(x)
    scale = fast_rsqrt(variance + EPS) * weight
    return x * scale + (bias - mean * scale)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True)


def by_channel(norm: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = norm(x.transpose(0, 1).flatten(1), weight[:, None], bias[:, None])
    return rows.unflatten(1, (len(x), -1)).transpose(0, 1)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + EPS).rsqrt()).to(x.dtype) * weight


def fused_rms_norm(add: Sum, x: Tensor, weight: Tensor) -> Tensor:
    return x * weight * fast_rsqrt(add(x * x)[..., None] / x.shape[-1] + EPS)


def running_sum(x: Tensor) -> tuple[Tensor, Tensor]:
    """The largest value, and the sum of exponentials below it, in one pass."""
    top, total = x[..., :1].detach(), x.new_zeros(())
    for tile in x.split(max(x.shape[-1] // 6, 2), -1):
        higher = torch.maximum(top, tile.detach().amax(-1, keepdim=True))
        top, total = higher, total * fast_exp(top - higher) + fast_exp(tile - higher).sum(-1, keepdim=True)
    return top, total


def online_softmax(x: Tensor) -> Tensor:
    top, total = running_sum(x)
    return fast_divide(fast_exp(x - top), total)


def log_sum_exp(x: Tensor) -> Tensor:
    top, total = running_sum(x)
    return top + fast_log(total)


def three_pass_softmax(add: Sum, x: Tensor) -> Tensor:
    terms = (x - x.detach().amax(-1, keepdim=True)).exp()
    return terms * add(terms)[..., None].reciprocal()


def attention_by_serial_sums(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return online_softmax(serial(q[:, :, None] * k[:, None]) * q.shape[-1] ** -0.5) @ v


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def causal_scores(q: Tensor, k: Tensor) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)


class FlashAttention(torch.autograd.Function):
    """Keeps only each row's log-sum-exp, and recomputes the probabilities on the way back."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q @ k.mT * q.shape[-1] ** -0.5
        top, total = running_sum(scores)
        out = short(short(fast_exp(scores - top)) @ v / total)
        ctx.save_for_backward(q, k, v, out, top + total.log())
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v, out, normalizer = ctx.saved_tensors
        scale = q.shape[-1] ** -0.5
        weights = fast_exp(q @ k.mT * scale - normalizer)
        scores = short(weights * (upstream @ v.mT - (upstream * out).sum(-1, keepdim=True)))
        return scores @ k * scale, scores.mT @ q * scale, short(weights).mT @ upstream


_AFFINE = space(ROWS, x="rows width", weight="width", bias="width")
_CHANNELS = space({"n": 4, "c": 3, "length": 16}, x="n c length", weight="c", bias="c")
_HEADS = space(
    {"heads": 2, "queries": 8, "keys": 16, "d": 16},
    ("heads * queries * keys <= 2**16",),
    q="heads queries d",
    k="heads keys d",
    v="heads keys d",
)
_TWO = space(ROWS, x="rows width", y="rows width")
_LABELS = space(ROWS, x="rows width", label=wc.tensor("rows", values=wc.values.indices("width")))

ENTRIES = [
    *entries("layer-norm", layer_norm, _AFFINE, serial=partial(two_pass, serial), welford=welford_norm,
             split=partial(two_pass, split), folded=folded_norm),
    *entries("batch-norm", batch_norm, _CHANNELS, atomic=partial(by_channel, partial(two_pass, atomic)),
             folded=partial(by_channel, folded_norm), welford=partial(by_channel, welford_norm)),
    *entries("rms-norm", rms_norm, space(ROWS, x="rows width", weight="width"),
             tree=partial(fused_rms_norm, tree), serial=partial(fused_rms_norm, serial)),
    *entries("softmax", lambda x: x.softmax(-1), space(ROWS, x="rows width"), online=online_softmax,
             serial=partial(three_pass_softmax, serial), from_log=lambda x: fast_exp(x - log_sum_exp(x))),
    *entries("log-softmax", lambda x: x.log_softmax(-1), space(ROWS, x="rows width"),
             online=lambda x: x - log_sum_exp(x)),
    *entries("cross-entropy", functional.cross_entropy, _LABELS,
             online=lambda x, label: atomic((log_sum_exp(x) - x.gather(1, label[:, None]))[:, 0]) / len(x)),
    *entries("attention", attention, _HEADS, flash=FlashAttention.apply,
             short_weights=lambda q, k, v: short(online_softmax(q * q.shape[-1] ** -0.5 @ k.mT)) @ v),
    *entries("fused-attention", functional.scaled_dot_product_attention, _HEADS, flash=FlashAttention.apply),
]  # fmt: skip

_SHARES = wc.tensor("heads t d", values=wc.values.uniform(0, 1), grad=True)
_WIDE_HEADS = space(
    {"heads": 2, "t": 5, "d": 256}, ("heads * t * t * d <= 2**18",), q=_SHARES, k=_SHARES, v=_SHARES
)
TUNING = [
    *entries("fused-attention", functional.scaled_dot_product_attention, _WIDE_HEADS,
             serial=attention_by_serial_sums),
    *entries("logsumexp", lambda x: x.logsumexp(-1), space(ROWS, x="rows width"),
             online=lambda x: log_sum_exp(x)[..., 0]),
    *entries("causal-attention", causal_attention, _HEADS,
             online=lambda q, k, v: short(online_softmax(causal_scores(q, k))) @ v),
]  # fmt: skip
HELD_OUT = [
    *entries("rms-norm", rms_norm, space(ROWS, x="rows width", weight="width"),
             atomic=partial(fused_rms_norm, atomic), split=partial(fused_rms_norm, split)),
    *entries("softmax", lambda x: x.softmax(-1), space(ROWS, x="rows width"),
             split=partial(three_pass_softmax, split)),
    *entries("batch-norm", batch_norm, _CHANNELS, split=partial(by_channel, partial(two_pass, split))),
    *entries("layer-norm", layer_norm, _AFFINE, atomic=partial(two_pass, atomic),
             tree=partial(two_pass, tree)),
    *entries("softmax-pool", lambda x, y: (x.softmax(-1) * y).sum(-1), _TWO,
             online=lambda x, y: split(online_softmax(x) * y),
             serial=lambda x, y: serial(three_pass_softmax(tree, x) * y)),
    *entries("variance", lambda x: x.var(-1, correction=0), space(ROWS, x="rows width"),
             welford=lambda x: welford(x)[1][..., 0]),
    *entries("normalize", lambda x: x / (x.square().sum(-1, keepdim=True) + EPS).sqrt(),
             space(ROWS, x="rows width"), split=lambda x: x * fast_rsqrt(split(x * x)[..., None] + EPS),
             atomic=lambda x: fast_divide(x, (atomic(x * x)[..., None] + EPS).sqrt())),
]  # fmt: skip
