"""Sums, products of matrices and convolutions."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, conv2d, pad, unfold

import warpcheck as wc
from benchmarks.calibration.arithmetic import atomic, fast_divide, fast_rsqrt, serial, split, tiles, tree
from benchmarks.calibration.entry import entries, short, space

Sum = Callable[[Tensor], Tensor]
ROWS = {"rows": 4, "width": 256}


def matmul(add: Sum, a: Tensor, b: Tensor) -> Tensor:
    return add(a[:, None] * b.T)


def split_k(a: Tensor, b: Tensor) -> Tensor:
    return serial(torch.einsum("mck,nck->mnc", tiles(a, 16), tiles(b.T, 16)))


def gated_mlp(x: Tensor, up: Tensor, gate: Tensor, down: Tensor) -> Tensor:
    return (nn.functional.silu(x @ gate) * (x @ up)) @ down


def fused_mlp(x: Tensor, up: Tensor, gate: Tensor, down: Tensor) -> Tensor:
    opened = split_k(x, gate)
    return split_k(short(opened * opened.sigmoid() * split_k(x, up)), down)


def cosine(add: Sum, x: Tensor, y: Tensor) -> Tensor:
    return fast_divide(add(x * y), floored_norm(add, x) * floored_norm(add, y))


def floored_norm(add: Sum, x: Tensor) -> Tensor:
    """As in PyTorch, the gradient passes through the floor."""
    squares = add(x * x)
    norm = squares * fast_rsqrt(squares.clamp(min=1e-24))
    return norm.detach().clamp(min=1e-8) + (norm - norm.detach())


def causal_direct(x: Tensor, taps: Tensor) -> Tensor:
    return conv1d(pad(x, (taps.shape[1] - 1, 0)), taps.flip(1)[:, None], groups=len(taps))


def causal_fft(x: Tensor, taps: Tensor, *, power_of_two: bool = False) -> Tensor:
    length = x.shape[-1] + taps.shape[-1]
    length = 1 << length.bit_length() if power_of_two else length
    spectrum = torch.fft.rfft(x, length) * torch.fft.rfft(taps, length)
    return torch.fft.irfft(spectrum, length)[..., : x.shape[-1]]


def causal_taps(x: Tensor, taps: Tensor) -> Tensor:
    return serial(pad(x, (taps.shape[1] - 1, 0)).unfold(-1, taps.shape[1], 1) * taps.flip(1)[:, None])


def image_columns(x: Tensor, weight: Tensor) -> Tensor:
    columns = unfold(x[None], 3, padding=1)[0]
    return split_k(weight.flatten(1), columns).unflatten(1, x.shape[1:])


def image_winograd(x: Tensor, weight: Tensor) -> Tensor:
    """F(2x2, 3x3)."""
    into = x.new_tensor([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    spread = x.new_tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
    back = x.new_tensor([[1, 1, 1, 0], [0, 1, -1, -1]])
    _, height, width = x.shape
    patches = pad(x, (1, 1 + width % 2, 1, 1 + height % 2)).unfold(1, 4, 2).unfold(2, 4, 2)
    mixed = torch.einsum("chwij,ocij->ohwij", into @ patches @ into.T, spread @ weight @ spread.T)
    return (back @ mixed @ back.T).transpose(2, 3).flatten(3).flatten(1, 2)[:, :height, :width]


def segment_sums(x: Tensor, segment: Tensor) -> Tensor:
    return x.new_zeros(8, x.shape[1]).index_add(0, segment, x)


_MATRICES = space({"m": 8, "k": 64, "n": 8}, ("m * k * n <= 2**19",), a="m k", b="k n")
_MLP = space({"m": 4, "d": 16, "h": 32}, x="m d", up="d h", gate="d h", down="h d")
_SIGNALS = space(
    {"batch": 2, "channels": 2, "length": 64, "taps": 16},
    ("taps <= length", "batch * channels * length * taps <= 2**19"),
    x="batch channels length",
    response="channels taps",
)
_IMAGES = space({"c": 3, "o": 4, "h": 9, "w": 8}, ("c * o * h * w <= 2**17",), x="c h w", weight="o c 3 3")

ENTRIES = [
    *entries("sum", lambda x: x.sum(-1), space(ROWS, x="rows width"),
             serial=serial, tree=tree, split=split, atomic=atomic),
    *entries("squared-error", nn.functional.mse_loss, space(ROWS, x="rows width", y="rows width"),
             atomic=lambda x, y: atomic(((x - y) ** 2 / x.numel()).flatten()),
             split=lambda x, y: serial(split((x - y) ** 2)) / x.numel()),
    *entries("matmul", torch.matmul, _MATRICES,
             serial=partial(matmul, serial), split_k=split_k, tree=partial(matmul, tree)),
    *entries("gated-mlp", gated_mlp, _MLP, short_hidden=fused_mlp),
    *entries("cosine", nn.functional.cosine_similarity, space(ROWS, x="rows width", y="rows width"),
             split=partial(cosine, split), serial=partial(cosine, serial)),
    *entries("causal-conv", causal_direct, _SIGNALS,
             fft=causal_fft, serial=causal_taps, fft_power_of_two=partial(causal_fft, power_of_two=True)),
    *entries("fft-conv", causal_fft, _SIGNALS, direct=causal_direct),
    *entries("conv2d", partial(conv2d, padding=1), _IMAGES, winograd=image_winograd, columns=image_columns),
    *entries("segment-sum", segment_sums,
             space(ROWS, x="rows width", segment=wc.tensor("rows", values=wc.values.indices(8))),
             one_hot=lambda x, segment: split_k(nn.functional.one_hot(segment, 8).T.to(x), x)),
]  # fmt: skip
