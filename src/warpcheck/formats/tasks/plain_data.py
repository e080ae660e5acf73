"""A case holds a task's inputs as lists, tuples, dicts and tensors. Anything else is marked in a dict."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from warpcheck.formats.float4 import as_bytes, is_float4
from warpcheck.formats.tasks.snippets import CLASS_KEY, FLOAT4_KEY, defined

_CONTAINERS = (list, tuple, dict)
# The rest of a bare module is hooks.
_OF_A_MODULE = ("_parameters", "_buffers", "_modules", "training")
restored = defined("restored")


def plain(data: Any) -> Any:
    return tree_map(_marked, data, is_leaf=lambda each: type(each) not in _CONTAINERS)


def _marked(value: Any) -> Any:
    if is_float4(value):
        return {FLOAT4_KEY: as_bytes(value)}
    if isinstance(value, torch.nn.Parameter):
        return value.detach()
    fields = plain(_fields(value))
    if not any(map(torch.is_tensor, tree_leaves(fields))):
        return value
    return {CLASS_KEY: f"{type(value).__module__}:{type(value).__qualname__}", **fields}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, torch.nn.Module):
        hooks = vars(torch.nn.Module()).keys() - _OF_A_MODULE
        return {name: each for name, each in vars(value).items() if name not in hooks}
    is_opaque = torch.is_tensor(value) or callable(value) or isinstance(value, _CONTAINERS)
    return {} if is_opaque else getattr(value, "__dict__", {})
