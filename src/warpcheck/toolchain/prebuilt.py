"""Our own libraries and precompiled headers, each built once and kept in the cache."""

import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain.cache import cached
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.tools import run_compiler, tool_version

OWN_LIBRARY = "libwarpcheck_"


def versions(cxx: str) -> str:
    """Those of the compiler, torch and Python, for a cache key."""
    abi = sysconfig.get_config_var("SOABI")
    return f"{tool_version(cxx)} {torch.__version__} {torch.version.git_version} {abi}"


def precompiled_header(command: Sequence[str], text: str, *depends_on: str) -> Path:
    """The path to give to `-include`."""

    def make(folder: Path) -> Path:
        header = folder / "precompiled.h"
        header.write_text(text)
        run_compiler([*command, "-x", "c++-header", header, "-o", f"{header}.gch"], failure=WarpcheckError)
        return header

    return cached(digest(versions(command[0]), *command, text, *depends_on), make)


def shared_library(
    name: str,
    command: Sequence[str],
    sources: Iterable[Path],
    *depends_on: str,
    failure: type[Exception] = WarpcheckError,
) -> Path:
    """The sources make one translation unit. `depends_on` must cover their text, and their headers'."""

    def make(folder: Path) -> Path:
        unit, library = folder / "unit.cpp", folder / f"{OWN_LIBRARY}{name}.so"
        unit.write_text("".join(f'#include "{path}"\n' for path in sorted(sources)))
        # Other libraries name it by its soname, so they find the copy that the process has loaded.
        output = ["-fPIC", "-shared", f"-Wl,-soname,{library.name}", "-o", str(library)]
        run_compiler([command[0], unit, *command[1:], *output], failure=failure)
        return library

    return cached(digest(name, versions(command[0]), *command, *depends_on), make)
