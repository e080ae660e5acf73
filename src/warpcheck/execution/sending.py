"""A call as it can be sent to a worker."""

from dataclasses import replace
from typing import Any

import torch

from warpcheck.execution.job import Repeated, Unsendable
from warpcheck.inputs.tensors import Call, repeated_block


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
    block = repeated_block(value) if type(value) is torch.Tensor else None
    return value if block is None else Repeated(block, 0, tuple(value.shape))
