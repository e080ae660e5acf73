"""Domains for `warpcheck.tensor(values=...)`."""

import math

from warpcheck.model.errors import SpaceError
from warpcheck.model.parts import Domain

__all__ = [
    "cu_seqlens", "gate", "indices", "interval", "log_gate", "mask", "normal", "positive", "signs",
    "uniform", "unit_norm",
]  # fmt: skip


def normal(mean: float = 0.0, std: float = 1.0) -> Domain:
    """Any real value, usually drawn from this normal distribution."""
    if not (math.isfinite(mean) and 0 <= std < math.inf):
        raise SpaceError(f"normal({mean}, {std}) needs a finite mean and a finite std of 0 or more")
    return Domain("normal", (mean, std))


def uniform(low: float = 0.0, high: float = 1.0) -> Domain:
    """Any real value, usually drawn between `low` and `high`. To never leave them, use `interval`."""
    return Domain("uniform", _ordered("uniform", low, high))


def interval(low: float, high: float) -> Domain:
    """Values from `low` to `high`, both included. A complex tensor's magnitudes, with any phase."""
    return Domain("interval", _ordered("interval", low, high))


def positive() -> Domain:
    """Values above zero."""
    return Domain("positive")


def gate() -> Domain:
    """Values from 0 to 1, both included, usually shaped like a sigmoid's."""
    return Domain("gate")


def log_gate() -> Domain:
    """The logarithm of a gate: finite, and zero at the most."""
    return Domain("log_gate")


def unit_norm() -> Domain:
    """Vectors of length 1 along the last axis."""
    return Domain("unit_norm")


def signs() -> Domain:
    """-1 and 1."""
    return Domain("signs")


def mask() -> Domain:
    """0 and 1, as `torch.bool` unless the tensor names another dtype."""
    return Domain("mask")


def indices(below: str | int, *, low: int = 0) -> Domain:
    """Integers from `low` up to, but not including, the size or formula `below`. `torch.int64` by default."""
    return Domain("indices", (low,), str(below))


def cu_seqlens(total: str | int, *, empty: bool = True) -> Domain:
    """The boundaries of a ragged batch, rising from 0 to `total`. `torch.int32` by default.

    With `empty`, a sequence may have no elements.
    """
    return Domain("cu_seqlens", (empty,), str(total))


def _ordered(name: str, low: float, high: float) -> tuple[float, float]:
    if not -math.inf < low <= high < math.inf:
        raise SpaceError(f"{name}({low}, {high}) needs finite ends, the lower one first")
    return low, high
