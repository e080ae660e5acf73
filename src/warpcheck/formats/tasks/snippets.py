"""What stands between a case and a task's functions. It is text, so that an exported script runs the same."""

from importlib import import_module
from typing import Any

FLOAT4_KEY, CLASS_KEY = "float4 bytes", "instance of"
RESTORED = f'''\
def restored(data):
    """A case holds 4-bit floats as their bytes and an object as its attributes, each in a marked dict."""
    if type(data) in (list, tuple):
        return type(data)(map(restored, data))
    if type(data) is not dict:
        return data
    if {FLOAT4_KEY!r} in data:
        return data[{FLOAT4_KEY!r}].view(torch.float4_e2m1fn_x2)
    items = {{key: restored(each) for key, each in data.items()}}
    if {CLASS_KEY!r} not in items:
        return items
    kind = __import__("pkgutil").resolve_name(items.pop({CLASS_KEY!r}))
    if issubclass(kind, tuple):
        return kind(**items)
    made = kind.__new__(kind)
    if isinstance(made, torch.nn.Module):
        torch.nn.Module.__init__(made)
    for name, each in items.items():
        object.__setattr__(made, name, each)
    return made'''
JUDGED = '''\
def judged(kernel, check, data):
    """Many results are right, so only the task's own check can tell."""
    kept = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, data)
    verdict = check(restored(kept), kernel(restored(data)))
    passes = verdict[0] if isinstance(verdict, tuple) else not verdict
    return {"check_implementation passes": bool(passes)}'''


def defined(name: str) -> Any:
    # Choosing a file's format must not import torch.
    names: dict[str, Any] = {"torch": import_module("torch")}
    exec(compile(f"{RESTORED}\n{JUDGED}", "<call>", "exec"), names)
    return names[name]
