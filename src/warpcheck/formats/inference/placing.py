"""Keeps every tensor that a file makes on one device, whichever it asks for."""

import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors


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
        if name in ("cuda", "cpu", "pin_memory") and isinstance(args[0], torch.Tensor):
            return args[0]
        if name == "to":
            args = tuple(self._device if isinstance(arg, str | torch.device) else arg for arg in args)
        if "device" in kwargs or func in _device_constructors():
            kwargs["device"] = self._device
        return self.call(func, name, args, kwargs)

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)
