"""Routes `torch.utils.cpp_extension.load` and `load_inline` through our cache, or to stubs."""

import functools
import importlib.util
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils import cpp_extension

from warpcheck.model.errors import BrokenKernel
from warpcheck.toolchain import library
from warpcheck.toolchain.cache import build
from warpcheck.toolchain.failures import recording_failure
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.request import BuildRequest, Toolchain
from warpcheck.toolchain.stubs import StubModule, declare_operators, stub_called
from warpcheck.toolchain.tampering import tampered
from warpcheck.toolchain.torch_requests import Arguments, inline_request, load_request

_Provider = Callable[[BuildRequest, bool], ModuleType | str]


def build_extensions_with(toolchain: Toolchain) -> None:
    """From now on this process builds every extension and `CudaLibrary` with `toolchain`."""

    def provide(request: BuildRequest, as_module: bool) -> ModuleType | str:
        return _load(build(tampered(request), toolchain), str(request.module_name), as_module)

    _intercept(provide)
    library.set_builder(lambda request: build(tampered(request), toolchain))


def stub_builds() -> None:
    """From now on this process builds nothing. Calling compiled code raises `StubCalled`."""

    def provide(request: BuildRequest, as_module: bool) -> ModuleType | str:
        declare_operators(request)
        return StubModule(str(request.module_name)) if as_module else f"{request.module_name}.so"

    def refuse(request: BuildRequest) -> Path:
        raise stub_called(request.sources[0].name)

    _intercept(provide)
    library.set_builder(refuse)


def _intercept(provide: _Provider) -> None:
    for name, read in (("load", load_request), ("load_inline", inline_request)):
        original = inspect.unwrap(getattr(cpp_extension, name))
        setattr(cpp_extension, name, _replacement(original, read, provide))


def _replacement(
    original: Callable[..., Any], read: Callable[[Arguments], BuildRequest], provide: _Provider
) -> Callable[..., ModuleType | str]:
    # Binding to torch's own signature keeps its order and defaults, which differ between releases.
    signature = inspect.signature(original)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> ModuleType | str:
        with recording_failure():
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return provide(read(bound.arguments), bound.arguments["is_python_module"])

    return replacement


@functools.cache
def _load(path: Path, name: str, as_module: bool) -> ModuleType | str:
    try:
        if not as_module:
            torch.ops.load_library(str(path))
            return str(path)
        # pybind11 remembers modules by their full name, and different sources often share a short one.
        spec = importlib.util.spec_from_file_location(f"built_{digest(str(path))[:8]}.{name}", path)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (ImportError, OSError) as error:
        reason = str(error.__cause__ or error).replace(f"{path}: ", "")
        raise BrokenKernel(f"the extension `{name}` was built but cannot be loaded: {reason}") from None
    return module
