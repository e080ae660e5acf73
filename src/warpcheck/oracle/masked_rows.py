"""Rows of a softmax in which every score is a mask's finite stand-in for -inf, such as -1e9.

Rounding may move such a row by its whole size. That must not blur the bound of the other rows.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpcheck.oracle.nudge import Nudge
from warpcheck.oracle.outputs import is_inexact

# Well above -1e4, the smallest usual mask, plus a score.
_HIGHEST_MASK = -1e3
# Up to float16's range, a rounded log-sum-exp costs a masked row about 1%. From 1e9 it loses the row.
_LARGEST_EXCUSED = 2**16
_ATTENTION, _LAYER = "scaled_dot_product_attention", "multi_head_attention_forward"


def masked_results(name: str, args: tuple[Any, ...], kwargs: Any, result: Any) -> torch.Tensor | None:
    """Where a torch function's first result comes from such a row. None if it has no such rows."""
    if name not in ("softmax", "log_softmax", _ATTENTION, _LAYER):
        return None
    first = next(filter(torch.is_tensor, (*args, *kwargs.values())))
    if not _is_readable(first):
        return None
    if name == _LAYER:
        return _of_layer(first, args[4], kwargs.get("attn_mask"), kwargs.get("key_padding_mask"))
    if name == _ATTENTION:
        mask = args[3] if len(args) > 3 else kwargs.get("attn_mask")
        return _covers_row(mask) if _is_readable(mask) else None
    return (first < _HIGHEST_MASK) & (result > (0 if name == "softmax" else _HIGHEST_MASK / 2))


def _is_readable(tensor: Any) -> bool:
    """A plain tensor of floats, whose values are there. Under `vmap` they are not."""
    return (
        is_inexact(tensor)
        and tensor.layout is torch.strided
        and not (
            tensor.is_meta or tensor.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        )
    )


def _covers_row(mask: torch.Tensor) -> torch.Tensor:
    return (mask < _HIGHEST_MASK).all(-1, keepdim=True) & mask.isfinite().any(-1, keepdim=True)


def _of_layer(query: torch.Tensor, heads: int, pairs: Any, padding: Any) -> torch.Tensor | None:
    """The masks add up over batch, head, query and key. The layer's output has its batch second."""
    masks = [padding.view(-1, 1, 1, padding.shape[-1])] if _is_readable(padding) else []
    if _is_readable(pairs):
        masks.append(pairs[None, None] if pairs.dim() == 2 else pairs.unflatten(0, (-1, heads)))
    if not masks:
        return None
    rows = _covers_row(sum(masks[1:], masks[0])).any(1).transpose(0, 1)
    return rows if query.dim() == 3 else rows[:, 0]


def excused_scores(scores: torch.Tensor, axis: int) -> torch.Tensor:
    """Those whose rounding a kernel may pass on. The reference's shares of an overwritten row are exact.

    In a nudged run, only such a row has equal scores of a mask's size.
    """
    peak = scores.amax(axis, keepdim=True)
    is_overwritten = (scores == peak).sum(axis, keepdim=True) > 1
    return torch.where(is_overwritten, scores.clamp(min=-_LARGEST_EXCUSED), scores)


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
        if masked is None:
            return result
        first, *others = result if isinstance(result, tuple) else (result,)
        moved = first * (1 + self._nudge.noise(first) * masked)
        return (moved, *others) if others else moved
