"""Stand-ins for extensions, for a process that loads a kernel's file and never runs the kernel."""

import contextlib
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch

from warpcheck.model.errors import Unsupported
from warpcheck.toolchain.request import BuildRequest

_NAMESPACE_OR_DEFINITION = re.compile(
    r"\b\w*TORCH_LIBRARY(?:_FRAGMENT|_EXPAND)?\s*\(\s*(?P<namespace>\w+)"
    r"|\b(?P<bindings>PYBIND11_MODULE)\b"
    r'|\.def\s*\(\s*(?P<schema>(?:"[^"\n]*"\s*)+)'
)
# An operator lives only as long as its library object.
_libraries: list[torch.library.Library] = []


class StubCalled(Unsupported):
    """Compiled code was called in a process that builds none."""


class StubModule(ModuleType):
    """Any function can be looked up, and calling it raises `StubCalled`."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def stub(*args: Any, **kwargs: Any) -> NoReturn:
            raise stub_called(f"{self.__name__}.{name}")

        stub.__name__ = name
        return stub


def stub_called(name: str) -> StubCalled:
    return StubCalled(
        f"`{name}` is compiled code, which only the kernel may call: not the reference, and not the "
        "file while it is imported"
    )


def declare_operators(request: BuildRequest) -> None:
    """Define the sources' `TORCH_LIBRARY` operators, so that files may look them up and decorate them."""
    for source in request.sources:
        namespace = None
        for match in _NAMESPACE_OR_DEFINITION.finditer(source.text):
            if not match["schema"]:
                named = match["namespace"]
                namespace = request.module_name if named == "TORCH_EXTENSION_NAME" else named
            elif namespace:
                _declare(namespace, "".join(re.findall(r'"([^"]*)"', match["schema"])))


def _declare(namespace: str, schema: str) -> None:
    if "(" not in schema:  # C++ infers this one from a function's type.
        schema += "(Tensor input) -> Tensor"
    # A file is loaded many times, and its operators are defined by the first.
    with contextlib.suppress(RuntimeError, ValueError):
        library = torch.library.Library(namespace, "FRAGMENT")
        library.define(schema)
        _libraries.append(library)
