"""Reads the arguments of torch's `load` and `load_inline` as torch does, and builds nothing."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from warpcheck.model.errors import Unsupported
from warpcheck.toolchain.origins import file_source, line_directive, with_origin
from warpcheck.toolchain.request import BuildRequest, Source

Arguments = Mapping[str, Any]

_IMPLICIT_CPP = "#include <torch/extension.h>\n"
_IMPLICIT_CUDA = "#include <torch/types.h>\n#include <cuda.h>\n#include <cuda_runtime.h>\n"


def load_request(arguments: Arguments) -> BuildRequest:
    if arguments["is_standalone"]:
        raise Unsupported("`load(is_standalone=True)` builds a program, which warpcheck cannot check")
    paths = [Path(path).absolute() for path in _listed(arguments["sources"])]
    return _request(arguments, [file_source(path) for path in paths])


def inline_request(arguments: Arguments) -> BuildRequest:
    if arguments.get("sycl_sources"):
        raise Unsupported("SYCL sources cannot be checked")
    implicit = not arguments.get("no_implicit_headers")
    # torch writes the sources there, so a header that the user put in that folder is found.
    directory = Path(arguments["build_directory"]).absolute() if arguments["build_directory"] else None
    host = _IMPLICIT_CPP * implicit + _joined(arguments["cpp_sources"], "cpp_sources")
    if arguments["functions"] is not None:
        host += _bindings(arguments["functions"], arguments["with_pytorch_error_handling"])
    sources = [Source("main.cpp", host, directory)]
    if arguments["cuda_sources"]:
        device = _IMPLICIT_CUDA * implicit + _joined(arguments["cuda_sources"], "cuda_sources")
        sources.append(Source("cuda.cu", device, directory))
    return _request(arguments, sources)


def _request(arguments: Arguments, sources: list[Source]) -> BuildRequest:
    return BuildRequest(
        sources=tuple(sources),
        module_name=arguments["name"],
        include_dirs=tuple(
            Path(str(path).strip()).absolute() for path in arguments["extra_include_paths"] or ()
        ),
        cxx_flags=_words(arguments["extra_cflags"]),
        cuda_flags=_words(arguments["extra_cuda_cflags"]),
        link_flags=_words(arguments["extra_ldflags"]),
    )


def _bindings(functions: object, translate_errors: bool) -> str:
    if isinstance(functions, str | list):
        functions = {name: name for name in _listed(functions)}
    if not isinstance(functions, dict):
        raise ValueError(f"`functions` must be a name, a list or a dict, not {type(functions).__name__}")
    lines = ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {"]
    for name, doc in functions.items():
        target = f"torch::wrap_pybind_function({name})" if translate_errors else name
        lines.append(f'm.def("{name}", {target}, "{doc}");')
    return line_directive(1, "functions") + "\n".join([*lines, "}\n"])


def _joined(texts: str | Iterable[str], argument: str) -> str:
    return "".join(with_origin(text, argument) + "\n" for text in _listed(texts))


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | Path) else list(items)


def _words(flags: Iterable[str] | None) -> tuple[str, ...]:
    # torch hands its flags to a shell, so one item may hold several, or quotes.
    return tuple(shlex.split(" ".join(flags or ())))
