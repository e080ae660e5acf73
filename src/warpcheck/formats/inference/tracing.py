"""Records which torch calls made each input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from warpcheck.formats.inference.placing import OnDevice

_SHAPE_ONLY = ("new_empty", "new_zeros", "new_ones", "new_full", "uniform_", "normal_")


@dataclass(frozen=True, eq=False)
class Node:
    """One call. Where an argument was a tensor, it is the node that made it."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensor: torch.Tensor
    version: int

    def parents(self) -> Iterator[Node]:
        """The nodes whose values it used."""
        if not (self.name.endswith("_like") or self.name in _SHAPE_ONLY):
            yield from (arg for arg in _leaves((*self.args, *self.kwargs.values())) if isinstance(arg, Node))

    def ancestry(self) -> set[Node]:
        found, waiting = {self}, [self]
        while waiting:
            new = set(waiting.pop().parents()) - found
            found |= new
            waiting.extend(new)
        return found


class Trace(OnDevice):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.nodes: list[Node] = []
        self._latest: dict[int, Node] = {}

    def node_of(self, tensor: torch.Tensor) -> Node:
        node = self._latest.get(id(tensor))
        # After a write through a view, the recorded call no longer describes the tensor.
        known = node is not None and node.version == tensor._version
        return node if node is not None and known else self._add("unknown", (node,), {}, tensor)

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(func.__self__, "__name__", name) if name == "__get__" else name
        given = self._as_nodes(args), {key: self._as_nodes(value) for key, value in kwargs.items()}
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            self._add(name, *given, result)
        else:
            for tensor in _leaves(args[:1] if name == "__setitem__" else (result,)):
                if isinstance(tensor, torch.Tensor):
                    self._add("unknown", *given, tensor)
        return result

    def _add(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], tensor: torch.Tensor) -> Node:
        self.nodes.append(Node(name, args, kwargs, tensor, tensor._version))
        self._latest[id(tensor)] = self.nodes[-1]
        return self.nodes[-1]

    def _as_nodes(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(self._as_nodes, value))
        return self.node_of(value) if isinstance(value, torch.Tensor) else value


def _leaves(values: tuple[Any, ...] | list[Any]) -> Iterator[Any]:
    for value in values:
        yield from _leaves(value) if isinstance(value, list | tuple) else (value,)
