"""Recurrences: scans in chunks and in log space, and linear attention."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

import references
import warpcheck as wc
from benchmarks.calibration.arithmetic import fast_exp, tiles
from benchmarks.calibration.entry import entries, short, space
from benchmarks.calibration.sums import ROWS


def doubling_sum(x: Tensor) -> Tensor:
    for step in (1 << power for power in range((x.shape[-1] - 1).bit_length())):
        x = x + pad(x[..., :-step], (step, 0))
    return x


def chunked_sum(x: Tensor) -> Tensor:
    within = doubling_sum(tiles(x, 32))
    before = pad(doubling_sum(within[..., -1])[..., :-1], (1, 0))
    return (within + before[..., None]).flatten(-2)[..., : x.shape[-1]]


def doubling_scan(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    for step in (1 << power for power in range((a.shape[1] - 1).bit_length())):
        b = b + a * pad(b[:, :-step], (0, 0, step, 0))
        a = a * pad(a[:, :-step], (0, 0, step, 0), value=1)
    return a, b


def chunked_scan(a: Tensor, b: Tensor) -> Tensor:
    chunks = [torch.zeros_like(b[:, :1])]
    for gates, values in zip(a.split(32, 1), b.split(32, 1), strict=True):
        decay, own = doubling_scan(gates, values)
        chunks.append(own + decay * chunks[-1][:, -1:])
    return torch.cat(chunks[1:], 1)


def decays(logs: Tensor) -> tuple[Tensor, Tensor]:
    """From a chunk's log gates: the decay since its start, and that between each pair of its steps."""
    total = doubling_sum(logs.mT).mT
    later = torch.ones(logs.shape[1], logs.shape[1], dtype=torch.bool, device=logs.device).tril()[..., None]
    return fast_exp(total), fast_exp((total[:, :, None] - total[:, None]).masked_fill(~later, -torch.inf))


def log_space_scan(chunk: int, logs: Tensor, b: Tensor) -> Tensor:
    chunks = [torch.zeros_like(b[:, :1])]
    for gates, values in zip(logs.split(chunk, 1), b.split(chunk, 1), strict=True):
        since_start, between = decays(gates)
        chunks.append((between * values[:, None]).sum(2) + since_start * chunks[-1][:, -1:])
    return torch.cat(chunks[1:], 1)


def gates_in_log_space(chunk: int, a: Tensor, b: Tensor) -> Tensor:
    return log_space_scan(chunk, a.clamp(min=1e-30).log(), b)


def gated_attention(q: Tensor, k: Tensor, v: Tensor, logs: Tensor) -> Tensor:
    """As references for linear attention usually do, it casts to float32 itself."""
    dtype, (q, k, v, logs) = q.dtype, (part.float() for part in (q, k, v, logs))
    memory, out = torch.zeros(len(q), q.shape[2], v.shape[2], dtype=torch.float32, device=q.device), []
    for step in range(q.shape[1]):
        memory = memory * logs[:, step, :, None].exp() + k[:, step, :, None] * v[:, step, None]
        out.append((q[:, step, :, None] * memory).sum(1))
    return torch.stack(out, 1).to(dtype)


def chunked_attention(chunk: int, *inputs: Tensor) -> Tensor:
    memory, out = inputs[0].new_zeros(len(inputs[0]), inputs[0].shape[2], inputs[2].shape[2]), []
    for q, k, v, logs in zip(*(part.split(chunk, 1) for part in inputs), strict=True):
        since_start, between = decays(logs)
        scores = (q[:, :, None] * k[:, None] * between).sum(-1)
        out.append(short(scores) @ v + short(q * since_start) @ short(memory))
        memory = memory * since_start[:, -1, :, None] + short(k * between[:, -1]).mT @ v
    return torch.cat(out, 1)


def selective_scan(x: Tensor, step: Tensor, rate: Tensor) -> Tensor:
    return references.linear_scan((-step * rate).exp(), step * x)


def _steps(**inputs: object) -> wc.Space:
    return space({"b": 2, "t": 40, "d": 4}, ("t <= 520", "b * t * d <= 2**13"), **inputs)


_GATES = wc.tensor("b t d", values=wc.values.gate())
_LOGS = wc.tensor("b t d", values=wc.values.log_gate(), grad=True)
_POSITIVE = partial(wc.tensor, values=wc.values.positive())

ENTRIES = [
    *entries("cumsum", lambda x: x.cumsum(-1), space(ROWS, x="rows width"),
             doubling=doubling_sum, chunked=chunked_sum),
    *entries("scan", references.linear_scan,
             _steps(a=wc.tensor("b t d", values=wc.values.gate(), grad=True), x="b t d"),
             doubling=lambda a, b: doubling_scan(a, b)[1], chunked=chunked_scan),
    *entries("scan", references.linear_scan, _steps(a=_GATES, x="b t d"),
             log_space_64=partial(gates_in_log_space, 64), log_space_128=partial(gates_in_log_space, 128)),
    *entries("gated-attention", gated_attention, _steps(q="b t d", k="b t d", v="b t d", logs=_LOGS),
             chunks_of_64=partial(chunked_attention, 64), chunks_of_16=partial(chunked_attention, 16)),
    *entries("selective-scan", selective_scan,
             _steps(x="b t d", step=_POSITIVE("b t d"), rate=_POSITIVE("d")),
             log_space=lambda x, step, rate: log_space_scan(64, -step * rate, step * x),
             chunked=lambda x, step, rate: chunked_scan(fast_exp(-step * rate), step * x)),
    *entries("cumprod", lambda a: a.cumprod(1), _steps(a=_GATES),
             log_space=lambda a: fast_exp(doubling_sum(a.log().mT).mT),
             doubling=lambda a: doubling_scan(a, a)[0]),
]  # fmt: skip
