"""A case holds a task's inputs as lists, tuples, dicts and tensors. Anything else is marked in a dict."""

import inspect
import sys
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from warpcheck.formats.float4 import as_bytes, is_float4
from warpcheck.formats.tasks.snippets import CLASS_KEY, FLOAT4_KEY, defined
from warpcheck.model.errors import Unsupported

_CONTAINERS = (list, tuple, dict)
# The rest of a bare module is hooks.
_OF_HOOKS = vars(torch.nn.Module()).keys() - {"_parameters", "_buffers", "_modules", "training"}
restored = defined("restored")


def plain(data: Any, enclosing: dict[int, bool] | None = None) -> Any:
    """`enclosing` has the objects that `data` lies in, and whether each has been met again inside itself."""
    marked = partial(_marked, enclosing={} if enclosing is None else enclosing)
    return tree_map(marked, data, is_leaf=lambda each: type(each) not in _CONTAINERS)


def _marked(value: Any, enclosing: dict[int, bool]) -> Any:
    if is_float4(value):
        return {FLOAT4_KEY: as_bytes(value)}
    if torch.is_tensor(value):
        return value.detach() if isinstance(value, torch.nn.Parameter) else value
    if id(value) in enclosing:
        enclosing[id(value)] = True
        return value
    enclosing[id(value)] = False
    fields = plain(_fields(value), enclosing)
    holds_itself, leaves, kind = enclosing.pop(id(value)), tree_leaves(fields), type(value)
    if not any(map(torch.is_tensor, leaves)):
        return value
    if obstacle := _obstacle(value, holds_itself or any(map(_is_bound_to_an_object, leaves))):
        raise Unsupported(f"`generate_input` gives a {kind.__name__} that cannot be rebuilt: {obstacle}")
    return {CLASS_KEY: f"{kind.__module__}:{kind.__qualname__}", **fields}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, torch.nn.Module):
        return {name: each for name, each in vars(value).items() if name not in _OF_HOOKS}
    if isinstance(value, (type, ModuleType, *_CONTAINERS)) or inspect.isroutine(value):
        return {}
    slotted = [vars(kind) for kind in type(value).__mro__ if "__slots__" in vars(kind)]
    slots = [name for members in slotted for name in members if inspect.ismemberdescriptor(members[name])]
    names = [*slots, *getattr(value, "__dict__", ())]
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _is_bound_to_an_object(value: Any) -> bool:
    return inspect.ismethod(value) and not isinstance(value.__self__, type)


def _obstacle(value: Any, refers_back: bool) -> str | None:
    kind, hooks = type(value), _OF_HOOKS if isinstance(value, torch.nn.Module) else ()
    found: Any = sys.modules.get(kind.__module__)
    for name in kind.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is not kind:
        return "its class cannot be imported by its name"
    if any(name.endswith("_hooks") and getattr(value, name) for name in hooks):
        return "it has hooks"
    return "it holds itself, or a bound method" if refers_back else None
