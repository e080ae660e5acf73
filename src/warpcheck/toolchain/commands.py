"""The compiler commands for a request. For an extension they are the ones that torch would run."""

import functools
import inspect
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils import cpp_extension

from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain.request import BuildRequest, Source
from warpcheck.toolchain.toolkit import Toolkit, wheel_folders
from warpcheck.toolchain.tools import python_include

_TORCH_LIBRARIES = ("c10", "c10_cuda", "torch_cpu", "torch_cuda", "torch", "torch_python")


@dataclass(frozen=True)
class Commands:
    request: BuildRequest
    toolkit: Toolkit
    cxx: str

    def device(self, source: Source) -> list[str]:
        """nvcc and its flags. Line information leaves the machine code as it is."""
        own = self.request.cuda_flags
        if self.request.module_name is None:
            base = [] if any(flag.startswith("-O") for flag in own) else ["-O3"]
        else:
            base = list(cpp_extension.COMMON_NVCC_FLAGS)
        if host_compiler := os.environ.get("CC"):
            base += ["-ccbin", host_compiler]
        if not any(re.match("--?std", flag) for flag in own):
            base.append(self.standard())
        if not any(re.match(".*(lineinfo|line-info)|-G$", flag) for flag in own):
            base.append("-lineinfo")
        flags = [*base, *architecture_flags(own), "-Xcompiler", "-fPIC", *own]
        return [self.toolkit.nvcc, *self.own_flags(source), *self.system_flags(), *flags]

    def host(self, source: Source) -> list[str]:
        flags = ["-fPIC", self.standard(), *self.request.cxx_flags]
        return [self.cxx, *self.own_flags(source), *self.system_flags(), *flags]

    def link(self, objects: Iterable[Path], library: Path) -> list[str]:
        flags = self.toolkit.link_flags((*self.request.link_flags, "-lcudart"))
        if self.request.module_name is not None:
            folder = Path(cpp_extension.TORCH_LIB_PATH)
            flags += [f"-L{folder}"]
            flags += [f"-l{name}" for name in _TORCH_LIBRARIES if (folder / f"lib{name}.so").exists()]
        return [self.cxx, "-shared", *map(str, objects), *flags, "-o", str(library)]

    def standard(self) -> str:
        return "-std=c++20" if self.request.module_name is None else _torch_standard()

    def own_flags(self, source: Source) -> list[str]:
        """The preprocessor flags that differ from one request to the next."""
        name = self.request.module_name
        folders = [folder for folder in (source.directory, *self.request.include_dirs) if folder]
        return [f"-DTORCH_EXTENSION_NAME={name}"] * bool(name) + [f"-I{folder}" for folder in folders]

    def system_flags(self) -> list[str]:
        """The preprocessor flags that all requests of this kind share."""
        flags = []
        folders = [*self.toolkit.include_dirs, *wheel_folders("include")]
        if self.request.module_name is not None:
            folders = [*map(Path, cpp_extension.include_paths()), *folders, python_include()]
            flags.append("-DTORCH_API_INCLUDE_EXTENSION_H")
            if torch.version.cuda is None:  # A CPU build lacks one generated header.
                flags.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
        return flags + [word for folder in folders for word in ("-isystem", str(folder))]


def architecture_flags(own: tuple[str, ...] = ()) -> list[str]:
    """What torch chooses: nothing if `own` names a target, else `TORCH_CUDA_ARCH_LIST` or the GPU's."""
    try:
        return cpp_extension._get_cuda_arch_flags(list(own))
    except IndexError:
        raise WarpcheckError("there is no GPU to build for. Set TORCH_CUDA_ARCH_LIST, such as 9.0") from None
    except ValueError as error:
        raise WarpcheckError(f"TORCH_CUDA_ARCH_LIST cannot be used: {error}") from None


@functools.cache
def _torch_standard() -> str:
    # torch has no constant for this, and it changes between releases.
    match = re.search(
        r"'(-std=c\+\+\d+)'", inspect.getsource(cpp_extension._write_ninja_file_to_build_library)
    )
    return match[1] if match else "-std=c++20"
