"""flash-linear-attention's operators, as of `fla-core` 0.6.2.

The batch size, the number of heads and their size are constants of its kernels, so only the length varies.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as f

import warpcheck as wc
from benchmarks.calibration import norms
from benchmarks.calibration.entry import Entry, stored
from benchmarks.calibration.sixteen_bit.spaces import ROWS, among, space
from benchmarks.calibration.sixteen_bit.triton_libraries import load

_HEAD_SIZE = 64
_VECTORS, _SCALARS = f"1 t 1 {_HEAD_SIZE}", "1 t 1"
# Chunks have 64 steps. Up to a length of 32, `chunk_gla` would compile for shorter ones.
_CHUNKED = {"t": among(65, 33, 40, 48, 63, 64, 70, 100, 130)}
_RECURRENT = {"t": among(17, 1, 2, 7, 16, 24, 33, 48, 70)}


def _steps(*sequences: Tensor) -> Any:
    return zip(*(sequence.unbind(1) for sequence in sequences), strict=True)


def _read(outputs: list[Tensor]) -> Tensor:
    return torch.stack(outputs, 1).squeeze(-2) * _HEAD_SIZE**-0.5


def gated_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    """`g` holds a log gate for each of a key's elements, or one for the whole head."""
    state, outputs = q.new_zeros(()), []
    gates = g.exp().reshape(*q.shape[:3], -1, 1)
    for query, key, value, gate in _steps(q[..., None, :], k[..., None], v[..., None, :], gates):
        state = state * gate + key * value
        outputs.append(query @ state)
    return _read(outputs)


def gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, beta: Tensor) -> Tensor:
    state, outputs = q.new_zeros(len(q), *k.shape[2:], v.shape[-1]), []
    rows, writes = (part[..., None, :] for part in (q, k, v)), (beta[..., None] * k)[..., None]
    for step, (query, key, value, write) in enumerate(_steps(*rows, writes)):
        if g is not None:
            state = state * g[:, step, :, None, None].exp()
        state = state + write * (value - key @ state)
        outputs.append(query @ state)
    return _read(outputs)


def delta_rule(q: Tensor, k: Tensor, v: Tensor, beta: Tensor) -> Tensor:
    return gated_delta_rule(q, k, v, None, beta)


def hgrn(x: Tensor, g: Tensor) -> Tensor:
    states = [x.new_zeros(())]
    for value, gate in _steps(x, g.exp()):
        states.append(gate * states[-1] + value)
    return torch.stack(states[1:], 1)


def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + norms.EPS).rsqrt() * weight * f.silu(gate)


def _fused_gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return load("fla.modules.norm.fused_norm_gate", "rms_norm_gated")(x, gate, weight, None, eps=norms.EPS)


def _operator(module: str, name: str) -> Callable[..., Tensor]:
    """Each returns its final state too, which is None unless it is asked for."""
    return lambda *tensors: load(f"fla.ops.{module}", name)(*tensors)[0]


def _entry(name: str, reference: Callable[..., Any], kernel: Callable[..., Any], inputs: wc.Space) -> Entry:
    return Entry(f"fla/{name}", stored(reference), kernel, inputs, needs=("triton", "einops", "fla"))


def _logs(shape: str, grad: bool = True) -> Any:
    return wc.tensor(shape, values=wc.values.log_gate(), grad=grad)


def _gated(dims: Any, gates: str, grad: bool = True) -> wc.Space:
    return space(dims, grad=grad, q=_VECTORS, k=_VECTORS, v=_VECTORS, g=_logs(gates, grad))


def _delta(dims: Any, grad: bool = True, **gates: Any) -> wc.Space:
    keys = wc.tensor(_VECTORS, values=wc.values.unit_norm(), grad=grad)
    beta = wc.tensor(_SCALARS, values=wc.values.gate(), grad=grad)
    return space(dims, grad=grad, q=_VECTORS, k=keys, v=_VECTORS, **gates, beta=beta)


# On Hopper with Triton 3.6, FLA refuses the chunked backward passes that have one gate for each head.
ENTRIES = [
    _entry("chunk-gla", gated_attention, _operator("gla", "chunk_gla"), _gated(_CHUNKED, _VECTORS)),
    _entry("chunk-delta-rule", delta_rule, _operator("delta_rule", "chunk_delta_rule"), _delta(_CHUNKED)),
    _entry("chunk-gated-delta-rule", gated_delta_rule,
           _operator("gated_delta_rule", "chunk_gated_delta_rule"),
           _delta(_CHUNKED, grad=False, g=_logs(_SCALARS, grad=False))),
    _entry("chunk-simple-gla", gated_attention, _operator("simple_gla", "chunk_simple_gla"),
           _gated(_CHUNKED, _SCALARS, grad=False)),
    _entry("recurrent-delta-rule", delta_rule, _operator("delta_rule", "fused_recurrent_delta_rule"),
           _delta(_RECURRENT)),
    _entry("recurrent-gla", gated_attention, _operator("gla", "fused_recurrent_gla"),
           _gated(_RECURRENT, _VECTORS)),
    _entry("recurrent-simple-gla", gated_attention, _operator("simple_gla", "fused_recurrent_simple_gla"),
           _gated(_RECURRENT, _SCALARS)),
    _entry("gated-rms-norm", gated_rms_norm, _fused_gated_rms_norm,
           space(ROWS, x="rows width", gate="rows width", weight="width")),
    # Its chunks have 128 steps.
    _entry("chunk-hgrn", hgrn, _operator("hgrn", "chunk_hgrn"),
           space({"t": among(129, 7, 33, 60, 100, 150, 260)}, x="2 t 48", g=_logs("2 t 48"))),
]  # fmt: skip
