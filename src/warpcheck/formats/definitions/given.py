"""The inputs that a problem gives itself: tensors that its workloads store, and those that it makes."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch.utils._pytree import tree_leaves

from warpcheck.formats.definitions.definition import Definition, shape_of
from warpcheck.formats.definitions.workloads import Workload
from warpcheck.formats.float4 import as_bytes
from warpcheck.formats.inference.contents import GIVEN, Contents, contents_of
from warpcheck.formats.inference.placing import OnDevice, own_layout
from warpcheck.formats.inference.sizes import needs_values
from warpcheck.formats.inference.tracing import Trace
from warpcheck.formats.running import blaming
from warpcheck.inputs.modules import seed_everything
from warpcheck.model.errors import BrokenReference
from warpcheck.model.formulas import evaluate, reads_no_large_input

DRAW, WORKLOAD = "(draw)", "(workload)"
"""Options: the seed of the input maker, and which of the workloads with the same axes gives the tensors."""
_DRAWS = ("rand", "randn", "empty", "zeros", "ones")
_MOST_DRAWN = 2**24


def option_for(setting: str) -> str:
    """An input may have the setting's own name."""
    return f"({setting})"


def stored_tensor(definition: Definition, workload: Workload, name: str) -> torch.Tensor:
    stored, operand = workload.stored[name], definition.inputs[name]
    if stored.file is None:
        stored.field.get("path").refuse("names a file that is missing")
    try:
        with safe_open(stored.file, "pt") as file:
            tensor = as_bytes(file.get_tensor(stored.key))
    except (SafetensorError, OSError) as error:
        stored.field.refuse(f"cannot be read from {stored.file}: {error}")
    wanted = [*shape_of(operand, definition.resolved(workload.axes))], getattr(torch, operand.dtype)
    if ([*tensor.shape], tensor.dtype) != wanted:
        stored.field.refuse(f"is {[*tensor.shape], tensor.dtype} in {stored.file}, and must be {wanted}")
    return tensor


def from_workloads(
    definition: Definition, workloads: Sequence[Workload], name: str, otherwise: Callable[..., Any] | None
) -> Callable[..., torch.Tensor]:
    """A transform that gives the stored tensor at a workload's own axes."""

    @reads_no_large_input
    def transform(drawn: torch.Tensor, /, **known: Any) -> torch.Tensor:
        alike = [each for each in workloads if all(known[axis] == n for axis, n in each.axes.items())]
        workload = alike[known[WORKLOAD] % len(alike)] if alike else None
        if workload and name in workload.stored and workload.stored[name].file:
            return stored_tensor(definition, workload, name).to(drawn.dtype)
        return evaluate(otherwise, known, drawn) if otherwise else drawn

    return transform


class _Guessing(Trace):
    """Reads NaN from a float that has no value, so that whatever is drawn by that number shows it."""

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "item" and args[0].is_floating_point():
            return math.nan
        return False if name == "__bool__" else super().call(func, name, args, kwargs)


class _WithoutLargeTensors(OnDevice):
    """Makes those on `meta`, since a layer's weights take seconds to draw, and are seldom what is needed."""

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        if any(each.is_meta for each in tensors):
            # torch may let a real tensor be updated from a meta one, by doing nothing.
            if not tensors[0].is_meta:
                raise NotImplementedError
            return func(*args, **(kwargs | {"device": "meta"} if "device" in kwargs else kwargs))
        if name in _DRAWS and (outline := func(*args, **kwargs | {"device": "meta"})).numel() > _MOST_DRAWN:
            return outline
        return func(*args, **kwargs)


class Maker:
    """Runs the function that `custom_inputs_entrypoint` names."""

    def __init__(
        self, definition: Definition, function: Callable[..., Any], settings: Sequence[str] = ()
    ) -> None:
        self._definition, self._function, self._settings = definition, function, settings
        self._needs_values = False
        # A call's inputs are asked for one at a time, and must come from one run.
        self._drawn = lru_cache(maxsize=1)(lambda axes, seed: self._made_as_needed(dict(axes), seed))
        self._needed: set[str] = set()

    def made(self, axes: Mapping[str, Any], mode: OnDevice, seed: int = 0) -> dict[str, Any]:
        with torch.random.fork_rng(devices=[]):
            seed_everything(seed)
            with mode:
                made = self._function(dict(axes), torch.device("cpu"))
        for name in self._definition.inputs:
            if not isinstance(made, Mapping) or name not in made:
                maker = f"`{self._definition.input_maker}`"
                raise BrokenReference(f"{self._definition.path}: {maker} must return a dict with `{name}`")
        return {name: as_bytes(made[name]) for name in self._definition.inputs}

    def _made_as_needed(self, axes: Mapping[str, int], seed: int) -> dict[str, Any]:
        with suppress(Exception):
            made = self.made(axes, _WithoutLargeTensors("cpu"), seed)
            if not any(torch.is_tensor(made[name]) and made[name].is_meta for name in self._needed):
                return made
        return self.made(axes, OnDevice("cpu"), seed)

    def contents(self, axes: Mapping[str, int]) -> dict[str, tuple[Contents, str]]:
        """Of the inputs that are tensors, each with its layout."""
        with blaming(
            BrokenReference, Path(f"{self._definition.path}#reference"), "its inputs cannot be made"
        ):
            made, trace = self._traced(axes)
        names, found = list(made), contents_of(list(made.values()), trace)
        return {
            names[at]: (GIVEN if any(map(math.isnan, each.numbers)) else each, own_layout(made[names[at]]))
            for at, each in found.items()
        }

    def _traced(self, axes: Mapping[str, int]) -> tuple[dict[str, Any], Trace]:
        try:
            return self.made(axes, trace := Trace("meta")), trace
        except Exception as error:
            if not needs_values(error):
                raise
        self._needs_values = True
        # A trace keeps every tensor, and quantizing a layer's weights makes gigabytes of them.
        with suppress(Exception):
            return self.made(axes, trace := _Guessing("meta")), trace
        return self.made(axes, trace := Trace("cpu")), trace

    def formula(self, name: str) -> Callable[..., Any]:
        self._needed.add(name)

        def number(**known: Any) -> Any:
            if self._needs_values:
                return self._value(name, known)
            # The tensors beside it may take seconds to draw.
            return self.made(self._axes(known), OnDevice("meta"), known[DRAW])[name]

        return number

    def transform(self, name: str) -> Callable[..., torch.Tensor]:
        self._needed.add(name)
        return reads_no_large_input(
            lambda drawn, /, **known: self._value(name, known).detach().to(drawn.dtype, copy=True)
        )

    def _value(self, name: str, known: Mapping[str, Any]) -> Any:
        return self._drawn(tuple(self._axes(known).items()), known[DRAW])[name]

    def _axes(self, known: Mapping[str, Any]) -> dict[str, int]:
        settings = {name: known[option_for(name)] for name in self._settings}
        return {axis: known[axis] for axis in self._definition.axes} | settings
