"""Where the tensors that a file makes lie: on one device, whichever it asks for, and in which layout."""

import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from warpcheck.inputs.layouts import CONTIGUOUS, name_of_layout

_MOVES = ("cuda", "cpu", "pin_memory")


def own_layout(tensor: torch.Tensor) -> str:
    """It may spell out the strides, and then `wc.tensor` does not take it."""
    return CONTIGUOUS if tensor.is_contiguous() else name_of_layout(tensor)


def spare_the_compiler() -> None:
    """Operations on meta tensors import torch's compiler, which takes a second, only to tell it to keep out.

    They first look for a function that is already told so. With no compiler loaded, each is that itself.
    """

    def already_told(function: Any, name: str, default: None) -> Any:
        return getattr(function, name, default) if "torch._dynamo" in sys.modules else function

    vars(torch._compile)["getattr"] = already_told


class OnDevice(TorchFunctionMode):
    """On `meta`, shapes are learned with nothing allocated."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        # The emulator replaces these methods with functions of other names.
        name = next((move for move in _MOVES if func is getattr(torch.Tensor, move)), name)
        if name in _MOVES and isinstance(args[0], torch.Tensor):
            return args[0]
        if name == "to":
            args = tuple(self._device if isinstance(arg, str | torch.device) else arg for arg in args)
        if "device" in kwargs or func in _device_constructors():
            kwargs["device"] = self._device
        return self.call(func, name, args, kwargs)

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)
