"""The prebuilt half of `bindings/plain_bindings.h`, which spares most extensions pybind11's templates."""

import shutil
from pathlib import Path

import torch

from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.prebuilt import shared_library
from warpcheck.toolchain.tools import python_include

FOLDER = Path(__file__).with_name("bindings")
HEADER = FOLDER / "plain_bindings.h"
TORCH = Path(torch.__file__).parent


def torch_flags() -> list[str]:
    folders = (TORCH / "include", TORCH / "include/torch/csrc/api/include")
    return ["-DTORCH_API_INCLUDE_EXTENSION_H", *(f"-isystem{folder}" for folder in folders)]


def torch_libraries(*names: str) -> list[str]:
    return [f"-L{TORCH / 'lib'}", f"-Wl,-rpath,{TORCH / 'lib'}", *(f"-l{name}" for name in names)]


def sources_digest() -> str:
    return digest(*(path.read_bytes() for path in sorted(FOLDER.iterdir())))


def library(cxx: str, failure: type[Exception]) -> Path:
    command = [cxx, "-std=c++20", "-fvisibility=hidden", *torch_flags(), f"-isystem{python_include()}"]
    command += torch_libraries("c10", "torch_cpu", "torch_python")
    return shared_library("bindings", command, FOLDER.glob("*.cpp"), sources_digest(), failure=failure)


def link_flags(built: Path, folder: Path) -> list[str]:
    """For an extension in `folder`. It gets its own copy of `built`, which the cache may evict."""
    copy = folder / built.name
    copy.unlink(missing_ok=True)
    try:
        copy.hardlink_to(built)
    except OSError:
        shutil.copy(built, copy)
    return [str(copy), "-Wl,-rpath,$ORIGIN"]
