"""Domains for `warpcheck.tensor(values=...)`."""

from warpcheck.model.domains import (
    cu_seqlens,
    gate,
    indices,
    interval,
    log_gate,
    mask,
    normal,
    positive,
    signs,
    uniform,
    unit_norm,
)

__all__ = [
    "cu_seqlens", "gate", "indices", "interval", "log_gate", "mask", "normal", "positive", "signs",
    "uniform", "unit_norm",
]  # fmt: skip
