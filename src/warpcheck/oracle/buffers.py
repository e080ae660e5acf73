"""A module's buffers: the state that a call may change, and that a checkpoint keeps."""

import torch
from torch import nn

from warpcheck.inputs.modules import buffers_of
from warpcheck.oracle.outputs import Outputs, flatten, has_changed
from warpcheck.oracle.precision import widened


def changed_buffers(model: object, before: Outputs) -> Outputs:
    """One that took another shape is a cache, and no state."""
    now = buffers_of(model)
    kept = (name for name in before if name in now and now[name].shape == before[name].shape)
    changed = {name: now[name].detach().cpu() for name in kept if has_changed(now[name], before[name])}
    # In the dtype of a module as it is built, from which both sides round them alike.
    return {name: each.to(widened(each, torch.float32), copy=True) for name, each in changed.items()}


def has_effect(model: nn.Module, name: str) -> bool:
    """BatchNorm counts its batches, but reads the count only if it has no momentum."""
    owner, _, own = name.rpartition(".")
    return own != "num_batches_tracked" or getattr(model.get_submodule(owner), "momentum", None) is None


def buffer_outputs(buffers: Outputs) -> Outputs:
    return flatten({name: buffers[name].detach() for name in sorted(buffers)}, "buffers")


def is_buffer(label: str) -> bool:
    return label.startswith("buffers[")
