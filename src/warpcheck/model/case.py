"""A case: the small recipe from which one call's tensors are made."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

UPSTREAM = "grad(out)"
"""Stands for the upstream gradients wherever a case names a tensor."""
WEIGHTS = "(weights)"
"""Stands for a module's parameters in `Case.grads`."""
ABSENT = "none"
"""The value family of an optional tensor that is passed as None."""
INITIAL = "initial"
"""The weights that a module's constructor gives it."""


class Factor(NamedTuple):
    """One thing that a case can vary: a field of `Case`, and a key where that field is a mapping."""

    group: str
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class Case:
    """A tensor or choice that a mapping leaves out has its space's usual layout, values or value."""

    dims: Mapping[str, int]
    dtype: str
    variant: str = ""
    layouts: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    choices: Mapping[str, int] = field(default_factory=dict)
    weights: str = INITIAL
    grads: tuple[str, ...] = ()
    loss: int | None = None
    """The position of the only output that gets an upstream gradient."""
    probe: str | None = None
    config: int = 0
    """Which of an autotuned kernel's configurations runs."""
    seed: int = 0
    earlier: Case | None = None
    """A call made just before this one, in place of the one that the probe would choose."""

    def get(self, factor: Factor) -> Any:
        held = getattr(self, factor.group)
        return held.get(factor.name) if factor.name else held

    def set(self, factor: Factor, value: Any) -> Case:
        if factor.name:
            entries = {**getattr(self, factor.group), factor.name: value}
            value = {name: entry for name, entry in entries.items() if entry is not None}
        return replace(self, **{factor.group: value})

    def resized(self, **dims: int) -> Case:
        return replace(self, dims={**self.dims, **dims})

    def differences(self, other: Case) -> list[Factor]:
        """The factors in which the two differ, those that are quickest to rule out first."""
        factors = [Factor(group) for group in ("probe", "loss", "grads", "config", "weights", "dtype")]
        for group in ("layouts", "values", "choices", "dims"):
            names = {**getattr(self, group), **getattr(other, group)}
            factors += [Factor(group, name) for name in names]
        return [factor for factor in factors if self.get(factor) != other.get(factor)]

    @cached_property
    def key(self) -> str:
        """Its JSON, with sorted keys. Seeds derive from this text, so it must never change."""
        return json.dumps(self, default=_fields, sort_keys=True)


def _fields(case: Case) -> dict[str, Any]:
    return {name: getattr(case, name) for name in case.__dataclass_fields__}
