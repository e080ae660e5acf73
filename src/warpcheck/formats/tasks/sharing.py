"""A case gives each input its own memory, so a task may not count on two of them sharing theirs."""

from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from warpcheck.formats.base import Side
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.inference.recipe import Recipe
from warpcheck.model.budget import NOMINAL_PATTERN, Cost
from warpcheck.oracle.trace import OperatorMode, tensors_in, written_by
from warpcheck.oracle.watch import TooCostly, Watch

_ORIGIN = np.zeros(1, np.uint8)


class _Writes(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.watched: list[torch.Tensor] = []
        self.were_seen = False

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        written = tensors_in(written_by(func, args, kwargs))
        self.were_seen |= any(_overlap(one, other) for one in written for other in self.watched)
        return func(*args, **kwargs)


def writes_to_shared_inputs(recipe: Recipe, reference: Side) -> bool:
    writes = _Writes()
    # Meta tensors cost nothing, and do where no value is needed.
    for device, limit in (("meta", Cost()), ("cpu", NOMINAL_PATTERN.reference)):
        with suppress(Exception, TooCostly):
            made = recipe.run({}, OnDevice(device))
            pairs = combinations(tensors_in(made.inputs), 2)
            writes.watched = [each for pair in pairs if _overlap(*pair) for each in pair]
            if writes.watched:
                with OnDevice(device), Watch(limit, promote=False), writes:
                    reference(*made.arguments(made.inputs))
            break
    return writes.were_seen


def _overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.untyped_storage() is other.untyped_storage() and np.shares_memory(_bytes(one), _bytes(other))


def _bytes(tensor: torch.Tensor) -> Any:
    """Only its addresses may be used: there is no memory behind them."""
    start = int(tensor.storage_offset()) * tensor.itemsize
    strides = [step * tensor.itemsize for step in tensor.stride()]
    first = as_strided(_ORIGIN, (start + 1,), (1,))[start:]
    return as_strided(first, (*tensor.shape, tensor.itemsize), (*strides, 1))
