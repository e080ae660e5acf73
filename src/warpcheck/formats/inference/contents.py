"""Infers an input's range of values and its structure from the torch calls that made it."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import torch

from warpcheck.formats.inference.tracing import Node, Trace
from warpcheck.oracle.outputs import is_inexact

_COPIES = (
    "to", "float", "double", "half", "bfloat16", "long", "int", "bool", "type", "clone", "contiguous",
    "detach", "requires_grad_", "data",
)  # fmt: skip
_REORDERINGS = ("T", "mT", "t", "transpose", "permute", "view", "reshape", "unsqueeze", "squeeze", "flatten")
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "truediv": "/"}
# These accept any real value, so their argument can be drawn from the full range.
_STRUCTURES = (
    "triu", "tril", "softmax", "log_softmax", "abs", "relu", "tanh", "sigmoid", "clamp", "clamp_min",
    "clamp_max", "neg", "softplus", "normalize", "logsigmoid", "log_sigmoid", "transpose", "t",
)  # fmt: skip
_LONGEST_CHAIN = 64
_FUNCTIONAL = {"softplus": "softplus", "normalize": "normalize", "log_sigmoid": "logsigmoid"}


@dataclass(frozen=True)
class Contents:
    kind: str
    """A function of `warpcheck.values`, or `given` where only `get_inputs` itself can make the tensor."""
    numbers: tuple[float, ...] = ()
    transform: str | None = None
    """An expression of `x`, the drawn tensor."""


GIVEN = Contents("given")


def contents_of(inputs: list[Any], trace: Trace) -> dict[int, Contents]:
    nodes = {i: trace.node_of(given) for i, given in enumerate(inputs) if isinstance(given, torch.Tensor)}
    found, users = {}, defaultdict[Node, set[Node]](set)
    for other in trace.nodes:
        for parent in other.parents():
            users[parent].add(other)
    for position, node in nodes.items():
        own = {each for each in node.ancestry() if each.tensor.ndim or each is node}
        # Where one input is made from another, as a maximum from its minimum, they must be drawn together.
        shared = any(users[each] - own for each in own)
        repeated = sum(other is node for other in nodes.values()) > 1
        found[position] = GIVEN if shared or repeated else _plain(node) or _structured(node) or GIVEN
    return found


def _plain(node: Node, depth: int = _LONGEST_CHAIN) -> Contents | None:
    """Independent elements from one distribution."""
    name = _operation(node)
    if (source := _source(node)) is not None:
        return source
    parents = [parent for parent in node.parents() if _number(parent) is None]
    # A view as another dtype reads the same bits as other numbers.
    if len(parents) != 1 or not depth or (name == "view" and parents[0].tensor.dtype != node.tensor.dtype):
        return None
    inner = _plain(parents[0], depth - 1)
    if inner is None:
        return None
    if node.tensor.dtype == torch.bool and (name in ("gt", "ge", "lt", "le") or inner.numbers == (0, 2)):
        return Contents("mask")
    if name in _COPIES or name in _REORDERINGS:
        rounds = inner.kind in ("normal", "uniform", "interval", "gate") and not is_inexact(node.tensor)
        return None if rounds else inner
    if name == "sigmoid" and inner.kind in ("normal", "uniform"):
        return Contents("gate")
    if name == "log_sigmoid" and inner.kind == "normal":
        return Contents("log_gate")
    line = _line(node)
    return None if line is None else _moved(inner, *line)


def _source(node: Node) -> Contents | None:
    numbers = [arg for arg in node.args if isinstance(arg, int | float)]
    if node.name in ("rand", "rand_like"):
        return Contents("uniform", (0, 1))
    if node.name in ("randn", "randn_like"):
        return Contents("normal", (0, 1))
    if node.name == "uniform_":
        low, high = numbers + [node.kwargs.get("from", 0), node.kwargs.get("to", 1)][len(numbers) :]
        return _moved(Contents("uniform", (0, 1)), high - low, low)
    if node.name in ("normal", "normal_") and not any(node.parents()):
        return Contents(
            "normal", (*numbers, *(node.kwargs.get("mean", 0), node.kwargs.get("std", 1))[len(numbers) :])
        )
    if node.name in ("randint", "randint_like"):
        bounds = [*numbers, *(node.kwargs[key] for key in ("high",) if key in node.kwargs)]
        return Contents("indices", (bounds[0] if len(bounds) > 1 else node.kwargs.get("low", 0), bounds[-1]))
    return None


def _line(node: Node) -> tuple[float, float] | None:
    """The scale and offset of arithmetic with one number."""
    name = _operation(node)
    if name == "neg":
        return -1, 0
    if len(node.args) != 2 or node.kwargs:
        return None
    flipped = _number(node.args[1]) is None
    number = _number(node.args[0 if flipped else 1])
    if number is None or (name in ("div", "truediv") and (flipped or not number)):
        return None
    if name == "rsub" or (name == "sub" and flipped):
        return -1, number
    lines = {"add": (1, number), "sub": (1, -number), "mul": (number, 0)}
    return (1 / number, 0) if name in ("div", "truediv") else lines.get(name)


def _moved(inner: Contents, scale: float, offset: float) -> Contents | None:
    if inner.kind == "normal":
        return Contents("normal", (inner.numbers[0] * scale + offset, inner.numbers[1] * abs(scale)))
    if inner.kind in ("uniform", "interval", "gate"):
        low, high = sorted(end * scale + offset for end in inner.numbers or (0, 1))
        # A range that was moved away from zero, as in `rand + 0.1`, must be kept.
        bounded = inner.kind != "uniform" or low > 0 or high <= 0
        return Contents("interval" if bounded else "uniform", (low, high))
    if inner == Contents("indices", (0, 2)) and (scale, offset) == (2, 0):
        return Contents("given", (0, 2))
    return Contents("signs") if inner == Contents("given", (0, 2)) and (scale, offset) == (1, -1) else None


def _structured(node: Node) -> Contents | None:
    """One plain tensor, given structure as by `torch.tril(x)` or `(x + x.T) / 2`."""
    sources: dict[Node, Contents] = {}
    expression = _expression(node, sources, depth=12)
    if expression is None or len(sources) != 1:
        return None
    ((source, contents),) = sources.items()
    same = source.tensor.shape == node.tensor.shape and is_inexact(source.tensor) and is_inexact(node.tensor)
    return replace(contents, transform=expression) if same and contents.kind != "given" else None


def _expression(node: Any, sources: dict[Node, Contents], depth: int) -> str | None:
    if (number := _number(node)) is not None:
        return repr(number) if math.isfinite(number) else None
    if not isinstance(node, Node):
        return repr(node) if node is None else None
    name = _operation(node)
    if not depth:
        return None
    if name not in _REORDERINGS and (plain := _plain(node)) is not None:
        sources[node] = plain
        return "x"
    if name in _COPIES:
        return _expression(node.args[0], sources, depth - 1)
    keywords = {key: value for key, value in node.kwargs.items() if value is not None and key[0] != "_"}
    parts = [_expression(arg, sources, depth - 1) for arg in (*node.args, *keywords.values())]
    if None in parts or not node.args:
        return None
    first, *rest = (
        f"{key}{part}"
        for key, part in zip([""] * len(node.args) + [f"{k}=" for k in keywords], parts, strict=True)
    )
    if name in ("T", "mT"):
        return f"{first}.{name}"
    if name in _SIGNS and len(node.args) == 2 and not keywords:
        divides_by_tensor = _SIGNS[name] == "/" and _number(node.args[1]) is None
        return None if divides_by_tensor else f"({first} {_SIGNS[name]} {rest[0]})"
    if name in _FUNCTIONAL:
        return f"torch.nn.functional.{_FUNCTIONAL[name]}({', '.join([first, *rest])})"
    rest = [part for part in rest if not part.startswith("inplace=")]
    return f"{first}.{name}({', '.join(rest)})" if name in _STRUCTURES else None


def _number(value: Any) -> float | None:
    if isinstance(value, Node) and value.name == "rand" and not value.tensor.ndim:
        # A random scale for a whole tensor. The engine tries other scales itself.
        return 0.5
    return value if isinstance(value, int | float) else None


def _operation(node: Node) -> str:
    name = node.name.strip("_") if node.name != "requires_grad_" else node.name
    return {"radd": "add", "rmul": "mul", "iadd": "add", "imul": "mul", "isub": "sub"}.get(name, name)
