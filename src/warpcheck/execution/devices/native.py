"""Builds and loads the small C++ libraries in `csrc/`. They need no nvcc and none of torch's headers."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

from warpcheck.toolchain.prebuilt import shared_library
from warpcheck.toolchain.tools import find_cxx

SOURCES = Path(__file__).with_name("csrc")


def load_native(name: str, flags: Sequence[str] = ()) -> ctypes.CDLL:
    """The libraries that it calls must already be loaded with `RTLD_GLOBAL`."""
    texts = [path.read_text() for path in sorted(SOURCES.iterdir())]
    command = [find_cxx(), "-std=c++17", "-O2", *flags]
    return ctypes.CDLL(str(shared_library(name, command, [SOURCES / f"{name}.cpp"], *texts)))
