"""The orders in which kernels add, and models of the fast-math intrinsics. Sums run over the last axis."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad


def serial(x: Tensor) -> Tensor:
    """`sum` and `cumsum` would use a better order or a wider type. On a GPU this is real atomics."""
    places = torch.zeros(x.shape[-1], dtype=torch.int64, device=x.device)
    return x.new_zeros(1, *x.shape[:-1]).index_add(0, places, x.movedim(-1, 0).contiguous())[0]


def tree(x: Tensor) -> Tensor:
    while x.shape[-1] > 1:
        x = pad(x, (0, x.shape[-1] % 2))
        x = x[..., : x.shape[-1] // 2] + x[..., x.shape[-1] // 2 :]
    return x[..., 0]


def tiles(x: Tensor, width: int, fill: float = 0) -> Tensor:
    return pad(x, (0, -x.shape[-1] % width), value=fill).unflatten(-1, (-1, width))


def split(x: Tensor) -> Tensor:
    """Each of a warp's lanes adds every 32nd term, and shuffles add the lanes."""
    return tree(serial(tiles(x, 32).mT))


def atomic(x: Tensor) -> Tensor:
    """Small blocks add their partial sums to one address, in any order."""
    partial = tree(tiles(x, 4))
    order = torch.randperm(partial.shape[-1], generator=torch.Generator().manual_seed(x.numel()))
    return serial(partial[..., order.to(x.device)])


def _off(exact: Tensor, *, relative: float = 0, absolute: float = 0) -> Tensor:
    """An error of up to these sizes. As in hardware, it depends on the value alone, and only in float32."""
    if exact.dtype is torch.float64:
        return exact
    values = exact.detach()
    share = (values.view(torch.int32).long() * 40503 % 1021 - 510) / 510
    error = (share * (values.abs() * relative + absolute)).nan_to_num(0, 0, 0)
    is_normal = values.abs() >= torch.finfo(torch.float32).smallest_normal
    # Subnormals are flushed. An exact zero, such as log(1), keeps its gradient.
    return (exact + error * is_normal) * (is_normal | (values == 0))


def fast_exp(x: Tensor) -> Tensor:
    return _off(torch.exp2(x * math.log2(math.e)), relative=2**-22)


def fast_log(x: Tensor) -> Tensor:
    return _off(x.log(), relative=2**-22, absolute=2**-21.4)


def fast_divide(x: Tensor | float, y: Tensor) -> Tensor:
    return x * _off(y.reciprocal(), relative=2**-22)


def fast_rsqrt(x: Tensor) -> Tensor:
    return _off(x.rsqrt(), relative=2**-22)


def fast_sin(x: Tensor) -> Tensor:
    return _off(torch.sin(x * (0.5 / math.pi) * (2 * math.pi)), absolute=2**-21.4)


def fast_cos(x: Tensor) -> Tensor:
    return _off(torch.cos(x * (0.5 / math.pi) * (2 * math.pi)), absolute=2**-21.2)


def fast_tanh(x: Tensor) -> Tensor:
    return 1 - fast_divide(2, fast_exp(2 * x.clamp(-20, 20)) + 1)


def fast_sigmoid(x: Tensor) -> Tensor:
    return fast_divide(1, 1 + fast_exp(-x.clamp(min=-80 if x.dtype is torch.float32 else -700)))
