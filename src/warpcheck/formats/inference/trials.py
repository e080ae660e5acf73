"""Asks the reference whether it accepts some sizes, at a bounded cost."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.inference.recipe import Recipe
from warpcheck.formats.inference.sizes import needs_values
from warpcheck.inputs.modules import instantiate

# Costs count torch calls and not seconds, so that a file gets the same space on any machine.
_BUDGET = 150_000
_PER_TRIAL = 30_000
_META_CALL = 8
_ELEMENTS_PER_CALL = 4_000
_MAX_ELEMENTS = 2**21
_MAX_REAL_TENSOR = 2**17
_FACTORIES = ("empty", "zeros", "ones", "rand", "randn", "randint", "full")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_FILLS = ("uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "trunc_normal_")


@dataclass(frozen=True)
class Trial:
    accepted: bool | None
    """None where it could not be told, for the cost or for want of values."""
    shapes: tuple[tuple[int, ...], ...] = ()
    """Of every tensor made on the way."""
    finite: bool | None = None
    error: BaseException | None = None

    @property
    def is_small(self) -> bool:
        return all(math.prod(shape) <= _MAX_REAL_TENSOR for shape in self.shapes)


class _TooLarge(BaseException):
    """Not an `Exception`, so that the reference's own handlers let it through."""


class _TooLong(BaseException):
    pass


class _Metered(OnDevice):
    def __init__(self, device: str, budget: int) -> None:
        super().__init__(device)
        self.shapes: list[tuple[int, ...]] = []
        self.cost = 0
        self._budget = budget
        self._allocated = 0

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        real = self._device != "meta"
        if name in _FILLS and not real:
            return args[0] if args else kwargs["tensor"]
        if name in _RECURRENT and not real:
            raise NotImplementedError("on meta tensors, torch unrolls this in Python")
        if name == "linspace":
            # Constructors read schedules out of it with `item()`.
            kwargs["device"] = "cpu"
        if name in _FACTORIES and real:
            shape = next((arg for arg in (*args, kwargs.get("size")) if isinstance(arg, list | tuple)), args)
            self._allocated += math.prod(size for size in shape if isinstance(size, int))
            if self._allocated > _MAX_ELEMENTS:
                raise _TooLarge
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            self.shapes.append(tuple(result.shape))
            cheap = name in _FACTORIES or name.endswith("_")
            self.cost += 1 + result.numel() // _ELEMENTS_PER_CALL if real else 1 if cheap else _META_CALL
            if real and result.numel() > _MAX_ELEMENTS:
                raise _TooLarge
            if self.cost > self._budget:
                raise _TooLong
        return result


class Trials:
    def __init__(self, recipe: Recipe, reference: Callable[..., Any]) -> None:
        self._recipe = recipe
        self._reference = reference
        self._left = _BUDGET
        self._done: dict[frozenset[tuple[str, float]], Trial] = {}

    def at(self, sizes: Mapping[str, float]) -> Trial:
        key = frozenset(sizes.items())
        if key not in self._done:
            # Meta tensors show what a real run would cost, but let through some things that it refuses.
            trial = self._run(sizes, "meta") or Trial(None)
            if trial.accepted is not False and trial.is_small and (trial.accepted or trial.error):
                trial = self._run(sizes, "cpu") or trial
            self._done[key] = trial
        return self._done[key]

    def at_nominal(self) -> Trial:
        """Only the start of a long loop, where a mistake would show as well."""
        return self._run({}, "meta", budget=_PER_TRIAL // 8) or Trial(None)

    def with_values(self, sizes: Mapping[str, int], edit: Callable[[list[Any]], list[Any]]) -> Trial:
        return (self._run(sizes, "cpu", edit) if self.at(sizes).is_small else None) or Trial(None)

    def _run(
        self,
        sizes: Mapping[str, float],
        device: str,
        edit: Callable[[list[Any]], list[Any]] = list,
        budget: int = _PER_TRIAL,
    ) -> Trial | None:
        """None where the tensors are too large for `device`."""
        if self._left <= 0:
            return Trial(None)
        mode = _Metered(device, budget)
        try:
            with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
                made = self._recipe.run(sizes, mode)
                inputs = edit(made.inputs)
                with mode:
                    model = instantiate(self._reference, *made.init_arguments)
                with torch.no_grad(), mode:
                    outputs = [each for each in tree_leaves(model(*inputs)) if isinstance(each, torch.Tensor)]
            finite = None if device == "meta" else all(bool(each.isfinite().all()) for each in outputs)
            return Trial(True, tuple(mode.shapes), finite)
        except _TooLarge:
            return None
        except _TooLong:
            return Trial(None)
        except (Exception, SystemExit) as error:
            unknown = device == "meta" and needs_values(error)
            return Trial(None if unknown else False, tuple(mode.shapes), error=error)
        finally:
            self._left -= mode.cost + 10
