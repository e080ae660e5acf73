"""Rows of a softmax in which every score is a mask's finite stand-in for -inf, such as -1e9.

Rounding may move such a row by its whole size. That must not blur the bound of the other rows.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpcheck.oracle.nudge import Nudge

# Well above -1e4, the smallest usual mask, plus a score.
_HIGHEST_MASK = -1e3
_ATTENTION = "scaled_dot_product_attention"


def masked_results(name: str, args: tuple[Any, ...], kwargs: Any, result: Any) -> torch.Tensor | None:
    """Where a torch function's result comes from such a row. None if it takes no softmax."""
    if name not in ("softmax", "log_softmax", _ATTENTION):
        return None
    # No value can be read from these, as under `vmap`.
    if result.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(result):
        return None
    if name != _ATTENTION:
        scores = args[0] if args else kwargs["input"]
        return (scores < _HIGHEST_MASK) & (result > (0 if name == "softmax" else _HIGHEST_MASK / 2))
    mask = args[3] if len(args) > 3 else kwargs.get("attn_mask")
    if mask is None or not mask.is_floating_point():
        return None
    return (mask < _HIGHEST_MASK).all(-1, keepdim=True) & mask.isfinite().any(-1, keepdim=True)


def constant_rows(scores: torch.Tensor, axis: int) -> torch.Tensor:
    """Those that a mask has overwritten. In a nudged run, no two scores that were computed are equal."""
    peak = scores.amax(axis, keepdim=True)
    return (peak < _HIGHEST_MASK) & ((scores == peak).sum(axis, keepdim=True) > 1)


class MaskedRowsMoved(TorchFunctionMode):
    """Shows which outputs such rows reach."""

    def __init__(self, nudge: Nudge) -> None:
        super().__init__()
        self._nudge = nudge

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        masked = masked_results(getattr(func, "__name__", ""), args, kwargs or {}, result)
        return result if masked is None else result * (1 + self._nudge.noise(result) * masked)
