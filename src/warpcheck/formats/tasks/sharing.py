"""A case gives each input its own memory, so a task may not count on two of them sharing theirs."""

from contextlib import suppress
from itertools import combinations

import torch

from warpcheck.formats.base import Side
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.inference.recipe import Recipe


def writes_to_shared_inputs(recipe: Recipe, reference: Side) -> bool:
    # Meta tensors cost nothing, and do where no value is needed.
    for device in ("meta", "cpu"):
        with suppress(Exception):
            made = recipe.run({}, OnDevice(device))
            pairs = combinations(filter(torch.is_tensor, made.inputs), 2)
            shared = [one for one, other in pairs if _may_overlap(one, other)]
            versions = [each._version for each in shared]
            if shared:
                with OnDevice(device):
                    reference(*made.arguments(made.inputs))
            return versions != [each._version for each in shared]
    return False


def _may_overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.untyped_storage() is not other.untyped_storage() or not (one.numel() and other.numel()):
        return False
    first, second = _bytes(one), _bytes(other)
    return first.start in second or second.start in first


def _bytes(tensor: torch.Tensor) -> range:
    start = int(tensor.storage_offset())
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return range(start * tensor.itemsize, (start + span) * tensor.itemsize)
