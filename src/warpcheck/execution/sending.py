"""A call as it can be sent to a worker."""

from dataclasses import replace
from typing import Any

import torch

from warpcheck.execution.job import Repeated, Unsendable
from warpcheck.inputs.noise import BLOCK
from warpcheck.inputs.tensors import MANY_BLOCKS, Call


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (
        bool,
        int,
        float,
        str,
        torch.dtype,
        torch.Size,
        torch.Tensor,
        Repeated,
    )


def has_plain_arguments(call: Call) -> bool:
    return _is_plain([dict(call.arguments), *(dict(piece.arguments) for piece in call.pieces)])


def sendable(call: Call) -> Call:
    arguments = {name: value if _is_plain(value) else Unsendable() for name, value in call.arguments.items()}
    pieces = tuple(
        replace(each, arguments={name: value for name, value in each.arguments.items() if _is_plain(value)})
        for each in call.pieces
    )
    return replace(call, arguments=arguments, init=call.init if _is_plain(call.init) else None, pieces=pieces)


def compacted(call: Call) -> Call:
    """Most large inputs repeat one block of noise, and sending a gigabyte takes seconds."""
    return replace(call, arguments={name: _compacted(value) for name, value in call.arguments.items()})


def _compacted(value: Any) -> Any:
    if type(value) is not torch.Tensor or value.numel() < MANY_BLOCKS:
        return value
    # By their bits, since NaN equals nothing and the two zeros equal each other.
    flat = value.resolve_conj().resolve_neg().contiguous().view(-1)
    bits = flat.view(getattr(torch, f"int{8 * min(flat.itemsize, 8)}")).view(len(flat), -1)
    if torch.equal(bits[BLOCK:], bits[:-BLOCK]):
        return Repeated(flat[:BLOCK].cpu(), 0, tuple(value.shape))
    return value
