"""Serves the operators that Python registers for CUDA with `torch.library` on the emulator's CPU tensors."""

import functools
from collections.abc import Callable
from typing import Any

from torch.library import Library

_SERVED_BY = {f"{stage}CUDA": f"{stage}CPU" for stage in ("", "Autograd", "Autocast")}


@functools.cache
def serve_cuda_operators() -> None:
    """An operator that has a CPU version too runs its CUDA one, whichever was registered first."""
    register = Library.impl
    taken: set[tuple[str, str, str]] = set()

    @functools.wraps(register)
    def impl(
        self: Library, op_name: Any, fn: Callable[..., Any], dispatch_key: str = "", **more: Any
    ) -> None:
        name = (op_name if isinstance(op_name, str) else op_name.name()).rpartition("::")[2]
        key = dispatch_key or self.dispatch_key
        if (self.ns, name, key) not in taken:
            register(self, op_name, fn, dispatch_key, **more)
        # torch registers CUDA versions of its own operators too, and those need a real GPU.
        if key in _SERVED_BY and self.ns != "aten":
            register(self, op_name, fn, _SERVED_BY[key], **more | {"allow_override": True})
            taken.add((self.ns, name, _SERVED_BY[key]))

    Library.impl = impl  # type: ignore[method-assign]
