"""Calls `generate_input` so that it can be traced, and gives the same values on any machine."""

import random
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpcheck.formats.tasks.plain_data import plain

SEED = "seed"
_SPREAD_OF_LEFTOVERS = 1000


class Setting(int):
    """A value of an argument that is no size. It is a whole number, as each constant of a pair is."""

    value: Any

    def __new__(cls, position: int, value: Any = None) -> "Setting":
        made = super().__new__(cls, position)
        made.value = value
        return made

    def __repr__(self) -> str:
        return repr(self.value)


class _Portable(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # A generator belongs to one device. The default one has been seeded.
        kwargs = {key: value for key, value in (kwargs or {}).items() if key != "generator"}
        made = func(*args, **kwargs)
        if getattr(func, "__name__", "") not in ("empty", "empty_like"):
            return made
        # What a destination holds is not promised. Small values could hide in the rounding of a long sum.
        is_float = made.is_floating_point() and made.itemsize > 1
        return made.normal_(0, _SPREAD_OF_LEFTOVERS) if is_float else made.zero_()


def generated(generate: Callable[..., Any], usual: Mapping[str, Any], knobs: Mapping[str, int]) -> Any:
    """`knobs` change the `usual` arguments: a whole number its own, and a `Setting` any."""
    arguments = dict(usual)
    for name, knob in knobs.items():
        if isinstance(knob, Setting):
            arguments[name] = knob.value
        elif type(usual[name]) is int:
            arguments[name] = knob
    if SEED in arguments:
        arguments[SEED] = random.randrange(2**30)
    # Validating needs values, which meta tensors lack.
    torch.distributions.Distribution.set_default_validate_args(False)
    with _Portable():
        data = generate(**arguments)
    return plain(data)
