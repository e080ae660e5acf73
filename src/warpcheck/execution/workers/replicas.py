"""Repeats a small pattern into a huge tensor on the device, and folds a huge output back into a pattern."""

import math
from functools import reduce

import torch

from warpcheck.execution.job import Repeated, Replication, Seen
from warpcheck.model.trial import Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.outputs import Outputs, differs, in_computable_dtype

_ELEMENTS_AT_A_TIME = 2**27


def _split(tensor: torch.Tensor, axis: int, pattern: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The whole repeats, along a new axis at `axis`, and what is left over."""
    repeats, rest = divmod(tensor.shape[axis], pattern)
    whole = tensor.narrow(axis, 0, repeats * pattern).unflatten(axis, (repeats, pattern))
    return whole, tensor.narrow(axis, repeats * pattern, rest)


def replicate(values: torch.Tensor, axis: int, size: int, device: torch.device) -> torch.Tensor:
    values = values.to(device)
    huge = values.new_empty((*values.shape[:axis], size, *values.shape[axis + 1 :]))
    whole, rest = _split(huge, axis, values.shape[axis])
    whole.copy_(values.unsqueeze(axis))
    rest.copy_(values.narrow(axis, 0, rest.shape[axis]))
    return huge


def in_full(repeated: Repeated, device: torch.device) -> torch.Tensor:
    """Of a flat pattern."""
    return replicate(repeated.pattern, 0, math.prod(repeated.shape), device).view(repeated.shape)


def still_repeats(huge: torch.Tensor, values: torch.Tensor, axis: int) -> bool:
    """Whether `huge` is as `replicate` made it. A copy to compare with might not fit."""
    values = values.to(huge.device)
    whole, rest = _split(huge, axis, values.shape[axis])
    parts = whole.split(max(_ELEMENTS_AT_A_TIME // max(values.numel(), 1), 1), axis)
    pairs = [
        *((part, values.unsqueeze(axis)) for part in parts),
        (rest, values.narrow(axis, 0, rest.shape[axis])),
    ]
    return not any(differs(*pair).any() for pair in pairs)


def require_size(label: str, output: torch.Tensor, replication: Replication) -> None:
    axis = replication.axes[label]
    if output.dim() <= axis or output.shape[axis] != replication.size:
        message = f"{label} has shape {tuple(output.shape)}, without {replication.size} along axis {axis}"
        raise Seen(Symptom(Kind.WRONG_OUTPUT, message))


def folded(outputs: Outputs, replication: Replication) -> list[Outputs]:
    """Each element's least and greatest value over the repeats. Both are right only if every repeat is."""
    least, greatest = dict(outputs), dict(outputs)
    for label in outputs.keys() & replication.axes.keys():
        output, axis = outputs[label], replication.axes[label]
        require_size(label, output, replication)
        least[label], greatest[label] = _ends(output, axis, replication.pattern)
    return [least, greatest]


def _ends(output: torch.Tensor, axis: int, pattern: int) -> list[torch.Tensor]:
    whole, rest = _split(output, axis, pattern)
    # A copy of all of it in a wider dtype might not fit.
    repeats = max(_ELEMENTS_AT_A_TIME * whole.shape[axis] // max(whole.numel(), 1), 1)
    found = []
    for among, further in ((torch.amin, torch.minimum), (torch.amax, torch.maximum)):
        ends = reduce(
            further, (among(in_computable_dtype(part), axis) for part in whole.split(repeats, axis))
        )
        head = ends.narrow(axis, 0, rest.shape[axis])
        head.copy_(further(head, in_computable_dtype(rest)))
        found.append(ends.to(output.dtype))
    return found
