"""Calls CUDA sources that include none of torch's headers, and so build in seconds."""

import ctypes
import functools
import numbers
import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from warpcheck.model.errors import BrokenKernel
from warpcheck.toolchain.cache import build
from warpcheck.toolchain.failures import recording_failure
from warpcheck.toolchain.origins import file_source
from warpcheck.toolchain.request import BuildRequest

_MOST_CONVERTED = 1024


def _build_with_nvcc(request: BuildRequest) -> Path:
    from warpcheck.toolchain.nvcc import NvccToolchain

    return build(request, NvccToolchain())


_builder: Callable[[BuildRequest], Path] = _build_with_nvcc


def set_builder(builder: Callable[[BuildRequest], Path]) -> None:
    """Choose what builds the libraries that have not been called yet."""
    global _builder
    _builder = builder


class CudaLibrary:
    """`.cu` files, built at the first call and cached.

    `link` names libraries, such as `"cufft"`; `flags` go to nvcc. Each entry point has the form

        extern "C" const char* name(ARGUMENTS..., cudaStream_t stream)

    and returns null, or a message that says what went wrong.
    """

    def __init__(
        self, *paths: str | os.PathLike[str], link: Sequence[str] = (), flags: Sequence[str] = ()
    ) -> None:
        if not paths:
            raise ValueError("a CudaLibrary needs at least one source file")
        if isinstance(link, str) or isinstance(flags, str):
            raise TypeError('`link` and `flags` are lists of strings, as in link=["cufft"]')
        self._paths = tuple(Path(path).absolute() for path in paths)
        self._link = tuple(link)
        self._flags = tuple(flags)
        self._functions: dict[str, Callable[..., bytes | None]] = {}

    def call(self, name: str, *args: Any) -> None:
        """Call an entry point on the tensors' device, with the current stream as its last argument.

        A tensor becomes its data pointer, None a null pointer, an int or bool `int64_t`, a float
        `double`, and a tuple of ints `const int64_t*`. A returned message is raised as RuntimeError.
        """
        torch = _torch()
        device, tensor = None, torch.Tensor
        values: list[Any] = []
        for arg in args:
            kind = type(arg)
            # `isinstance` is slow on a class of torch's.
            if kind is tensor or (kind is not int and kind is not tuple and isinstance(arg, tensor)):
                if (index := arg.get_device()) != device:
                    if index < 0 or device is not None:
                        raise RuntimeError(
                            f"{name}: all tensors must be on one CUDA device; got {arg.device}"
                        )
                    device = index
                values.append(_pointer[arg.data_ptr()])
            elif kind is int:
                values.append(_int64[arg])
            else:
                values.append(_int64_array[arg] if kind is tuple else _convert(arg, name))
        function = self._functions.get(name) or self._find(name)
        current = torch._C._cuda_getDevice()
        device = current if device is None else device
        stream = _pointer[torch._C._cuda_getCurrentRawStream(device)]
        if device == current:
            message = function(*values, stream)
        else:
            with torch.cuda.device(device):
                message = function(*values, stream)
        if message is not None:
            raise RuntimeError(message.decode(errors="replace"))

    def _find(self, name: str) -> Callable[..., bytes | None]:
        library = self._library
        try:
            function = library[name]
        except AttributeError:
            files = ", ".join(path.name for path in self._paths)
            raise BrokenKernel(f'there is no `extern "C"` function `{name}` in {files}') from None
        function.restype = ctypes.c_char_p
        self._functions[name] = function
        return function

    @functools.cached_property
    def _library(self) -> ctypes.CDLL:
        with recording_failure():
            request = BuildRequest(
                sources=tuple(file_source(path) for path in self._paths),
                cuda_flags=self._flags,
                link_flags=tuple(f"-l{name}" for name in self._link),
            )
            path = _builder(request)
            try:
                return ctypes.CDLL(str(path))
            except OSError as error:
                raise BrokenKernel(f"{self._paths[0].name} was built but cannot be loaded: {error}") from None


@functools.cache
def _torch() -> ModuleType:
    import torch

    return torch


class _Converted(dict[Any, Any]):
    """Converting is most of a call's cost, and the same values come again. `lru_cache` is twice as slow."""

    def __init__(self, convert: Callable[[Any], Any]) -> None:
        self._convert = convert

    def __missing__(self, value: Any) -> Any:
        if len(self) >= _MOST_CONVERTED:
            self.clear()
        converted = self[value] = self._convert(value)
        return converted


class _Arrays(_Converted):
    def __missing__(self, values: tuple[Any, ...]) -> Any:
        # A tensor hashes by identity, so a kept copy of its value would go stale.
        is_constant = all(type(value) is int for value in values)
        return super().__missing__(values) if is_constant else self._convert(values)


def _in_64_bits(value: int) -> int:
    """ctypes would silently drop the higher bits. Unsigned values, such as seeds, keep theirs."""
    if not -(2**63) <= value < 2**64:
        raise OverflowError(f"{value} does not fit in the 64 bits that CUDA code gets")
    return value


def _packed(values: tuple[Any, ...]) -> bytes:
    return bytes((ctypes.c_int64 * len(values))(*(_in_64_bits(operator.index(value)) for value in values)))


_pointer = _Converted(ctypes.c_void_p.from_param)
_int64 = _Converted(lambda value: ctypes.c_int64.from_param(_in_64_bits(value)))
_int64_array = _Arrays(_packed)


def _convert(arg: Any, name: str) -> Any:
    if arg is None:
        return None
    if isinstance(arg, tuple | list):
        return _int64_array[tuple(arg)]
    if isinstance(arg, numbers.Integral):
        return _int64[int(arg)]
    if isinstance(arg, numbers.Real):
        return ctypes.c_double(float(arg))
    raise TypeError(f"{name}: a {type(arg).__name__} cannot be passed to CUDA code")
