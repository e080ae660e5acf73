"""Gives Triton's interpreter the common functions of `libdevice`, of which it has none."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter

from warpcheck.execution.devices.triton_record import refuse

_AS_IN_TORCH = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1
    floor fmod hypot lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc"""
_FAST = {"fast_expf": "exp", "fast_logf": "log", "fast_log2f": "log2", "fast_dividef": "div"}
_TORCH_NAMES = {name: name for name in _AS_IN_TORCH.split()} | _FAST


def supply_libdevice() -> None:
    for module in (libdevice, cuda_libdevice):
        for name, _ in inspect.getmembers(module, inspect.isfunction):
            setattr(module, name, _stand_in(name))


def _stand_in(name: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        semantic = interpreter.interpreter_semantic
        tensors = [semantic.to_tensor(arg) for arg in args]
        if len(tensors) == 2:
            tensors = semantic.broadcast_impl_value(*tensors)
        dtype = tensors[0].dtype if tensors else None
        if name not in _TORCH_NAMES or dtype not in (tl.float32, tl.float64):
            refuse(f"Triton's interpreter lacks `libdevice.{name}` for these arguments")
        result = getattr(torch, _TORCH_NAMES[name])(*(torch.tensor(arg.handle.data) for arg in tensors))
        data = result.numpy().astype(tensors[0].handle.data.dtype)
        return tl.tensor(interpreter.TensorHandle(data, dtype), tensors[0].type)

    return function
