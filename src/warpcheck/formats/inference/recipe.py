"""Runs a file's `get_inputs` and `get_init_inputs` with its constants changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from warpcheck.formats import halves, popcorn
from warpcheck.formats.inference.knobs import LOOKUP, add_knobs
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.inference.symbols import MAX_AND_MIN
from warpcheck.formats.running import blaming, compiled, new_module
from warpcheck.inputs.modules import parameter_names, seed_everything
from warpcheck.model.errors import BrokenReference
from warpcheck.model.formulas import reads_no_large_input
from warpcheck.model.signature import Group, items_of, spread
from warpcheck.oracle.watch import WorkLimit

# A minute of one core. A case that needs more is skipped, where the time limit would end the whole check.
_MOST_MAKING = 2**37


@dataclass(frozen=True)
class Made:
    inputs: list[Any]
    """With the items of each container that holds tensors in its place."""
    grouping: Group
    """Puts those back together, from their names."""
    names: list[str]
    init: list[Any] | dict[str, Any]
    constants: dict[str, Any]
    """The module's globals after the run."""

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        return self.grouping.filled(dict(zip(self.names, inputs, strict=True)))

    @property
    def init_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        return ([], self.init) if isinstance(self.init, dict) else (self.init, {})


def _holds_tensor(value: Any) -> bool:
    items = (items_of(value) or {}).values()
    return any(isinstance(item, torch.Tensor) or _holds_tensor(item) for item in items)


class Recipe:
    def __init__(self, path: Path, steps: Sequence[halves.Step], reference: Callable[..., Any]) -> None:
        self.path = path
        self._init_names = parameter_names(reference)
        own = halves.needed_for(("get_inputs", "get_init_inputs"), steps)
        statements, knobs = add_knobs((step.node for step in own), self._init_names)
        self.knobs = knobs
        self.no_sizes: set[str] = set()
        """Constants that are known to be none, so that no run need be spent on them."""
        self.read_by_model = halves.read_by(halves.needed_for({"Model"}, steps))
        with blaming(BrokenReference, path):
            self._code = compiled(statements, path)
        self._globals = vars(new_module(path)) | MAX_AND_MIN
        # A call's inputs are asked for one at a time, and must come from one run.
        self._drawn = lru_cache(maxsize=1)(self._draw)

    def run(
        self,
        sizes: Mapping[str, Any],
        mode: OnDevice,
        *,
        seed: int = 0,
        jitter: popcorn.Listener | None = None,
        with_inputs: bool = True,
    ) -> Made:
        """Raises whatever the file does. Knobs that `sizes` does not name keep their values."""
        names = {**self._globals, LOOKUP: lambda name: sizes.get(name, self.knobs[name].value)}
        token = popcorn.listener.set(jitter)
        try:
            with torch.random.fork_rng(devices=[]):
                seed_everything(seed)
                with mode:
                    exec(self._code, names)
                    init = names["get_init_inputs"]() if "get_init_inputs" in names else []
                    inputs = names["get_inputs"]() if with_inputs else []
        finally:
            popcorn.listener.reset(token)
        leaves: dict[str, Any] = {}
        numbered = ((str(place), value) for place, value in enumerate(self._as_inputs(inputs)))
        grouping = Group(list, dict(enumerate(spread(numbered, leaves, lambda v: not _holds_tensor(v)))))
        return Made(list(leaves.values()), grouping, list(leaves), self._as_init(init), names)

    def input(self, position: int) -> Callable[..., torch.Tensor]:
        @reads_no_large_input
        def from_get_inputs(drawn: torch.Tensor, /, **known: Any) -> torch.Tensor:
            given = self._drawn(tuple(self._sizes(known).items()), known.get("draw", 0))[position]
            return given.detach().to(drawn.device, drawn.dtype, copy=True)

        return from_get_inputs

    def argument(self, position: int) -> Callable[..., Any]:
        return lambda **known: self.run(self._sizes(known), OnDevice("meta")).inputs[position]

    def init(self) -> Callable[..., Any]:
        return lambda **known: self.run(self._sizes(known), OnDevice("cpu"), with_inputs=False).init

    def _sizes(self, known: Mapping[str, Any]) -> dict[str, int]:
        return {name: known[name] for name in self.knobs if isinstance(known.get(name), int)}

    def _draw(self, sizes: tuple[tuple[str, int], ...], seed: int) -> list[Any]:
        with WorkLimit(_MOST_MAKING):
            return self.run(dict(sizes), OnDevice("cpu"), seed=seed).inputs

    def _as_inputs(self, inputs: object) -> list[Any]:
        if isinstance(inputs, torch.Tensor):
            return [inputs]
        if not isinstance(inputs, list | tuple):
            raise BrokenReference(f"{self.path}: `get_inputs` returns {type(inputs).__name__}, not a list")
        return list(inputs)

    def _as_init(self, init: object) -> list[Any] | dict[str, Any]:
        if isinstance(init, dict):
            return init
        if init is None:
            return []
        if not isinstance(init, list | tuple):
            raise BrokenReference(f"{self.path}: `get_init_inputs` returns {type(init).__name__}, not a list")
        if len(init) == 2 and isinstance(init[0], list | tuple) and isinstance(init[1], dict):
            # KernelBook's files give `[args, kwargs]`.
            positional, keywords = init
            if not positional or set(keywords) <= set(self._init_names[len(positional) :]):
                named = dict(zip(self._init_names, positional, strict=False))
                return {**named, **keywords} if keywords else list(positional)
        return list(init)
