"""Builds and loads the small C++ libraries in `csrc/`. They need no nvcc and none of torch's headers."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain.cache import cached
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.tools import find_cxx, run_compiler, tool_version

SOURCES = Path(__file__).with_name("csrc")


def load_native(name: str, flags: Sequence[str] = ()) -> ctypes.CDLL:
    """The libraries that it calls must already be loaded with `RTLD_GLOBAL`."""
    command = [find_cxx(), "-std=c++17", "-O2", "-shared", "-fPIC", *flags]

    def make(folder: Path) -> Path:
        library = folder / f"libwarpcheck_{name}.so"
        run_compiler([*command, SOURCES / f"{name}.cpp", "-o", library], failure=WarpcheckError)
        return library

    texts = [path.read_bytes() for path in sorted(SOURCES.iterdir())]
    return ctypes.CDLL(str(cached(digest(name, tool_version(command[0]), *command, *texts), make)))
