"""Records which torch calls made each input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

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
            yield from (arg for arg in tree_leaves((self.args, self.kwargs)) if isinstance(arg, Node))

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
        node_args, node_kwargs = tree_map_only(torch.Tensor, self.node_of, (args, kwargs))
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            self._add(name, node_args, node_kwargs, result)
        else:
            for tensor in tree_leaves(args[0] if name == "__setitem__" else result):
                if isinstance(tensor, torch.Tensor):
                    self._add("unknown", node_args, node_kwargs, tensor)
        return result

    def _add(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], tensor: torch.Tensor) -> Node:
        self.nodes.append(Node(name, args, kwargs, tensor, tensor._version))
        self._latest[id(tensor)] = self.nodes[-1]
        return self.nodes[-1]
