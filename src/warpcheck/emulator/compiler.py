"""The host compiler, and the two things that it builds once: the runtime and the precompiled preludes."""

import functools
import platform
import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import torch

from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain import lexer, plain_bindings
from warpcheck.toolchain.cache import cached
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.plain_bindings import torch_flags, torch_libraries
from warpcheck.toolchain.tools import find_cxx, python_include, run_compiler, tool_version

PACKAGE = Path(__file__).parent
INCLUDE = PACKAGE / "include"
OWN_LIBRARY = "libwarpcheck_"

COMMON_FLAGS = ("-std=c++20", "-fPIC", "-fno-strict-aliasing", f"-I{INCLUDE}")

# -O1 drops dead loads as nvcc does. The other flags make undefined behaviour act as it does on a GPU.
_KERNEL_FLAGS = """
    -O1 -w -fwrapv -fno-math-errno -ffp-contract=fast -fno-plt -fno-stack-protector -fsigned-char
    -fno-finite-loops -U_FORTIFY_SOURCE -gdwarf-4 -fsanitize-coverage=trace-pc
    -fsanitize=thread,alignment,float-cast-overflow,shift-exponent,return
"""
_GCC_FLAGS = """
    -g1 -Wno-narrowing -fno-gnu-unique -fno-aggressive-loop-optimizations -finline-functions
    -finline-small-functions -fexpensive-optimizations -fno-thread-jumps -U__SANITIZE_THREAD__
    --param=tsan-instrument-func-entry-exit=0 --param=tsan-distinguish-volatile=1
"""
_CLANG_FLAGS = """
    -gline-tables-only -Wno-c++11-narrowing -fpch-instantiate-templates
    -mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-distinguish-volatile=1
    -mllvm -tsan-instrument-read-before-write=1
"""


class Prelude(Enum):
    """The precompiled header that a source is compiled after."""

    CUDA = "#include <warpcheck/cuda.h>\n"
    TORCH = "#include <warpcheck/torch.h>\n"
    PYBIND = "#define WARPCHECK_PYBIND\n#include <warpcheck/torch.h>\n"


@dataclass(frozen=True)
class Compiler:
    path: str

    @property
    def is_clang(self) -> bool:
        return "clang" in tool_version(self.path)

    def kernel_flags(self, *, with_torch: bool) -> list[str]:
        own = _KERNEL_FLAGS + (_CLANG_FLAGS if self.is_clang else _GCC_FLAGS)
        flags = [*COMMON_FLAGS, *own.split(), *_fma_flags()]
        if with_torch:
            folders = [f"-isystem{python_include()}", f"-I{plain_bindings.FOLDER}"]
            return [*flags, "-fvisibility=hidden", *torch_flags(), *folders]
        return [*flags, "-fno-semantic-interposition"]

    def prelude_flags(self, prelude: Prelude) -> list[str]:
        """Flags that compile a kernel after this prelude, precompiled."""
        flags = self.kernel_flags(with_torch=prelude is not Prelude.CUDA)

        def make(folder: Path) -> Path:
            header = folder / "prelude.h"
            header.write_text(prelude.value)
            # Clang would otherwise reject its own output once a checkout has touched our headers.
            extra = ["-Xclang", "-fno-pch-timestamp"] if self.is_clang else []
            command = [self.path, *flags, *extra, "-x", "c++-header", str(header), "-o", f"{header}.gch"]
            run_compiler(command, failure=WarpcheckError)
            return header

        texts = (prelude.value, _closure(prelude.value), plain_bindings.sources_digest())
        header = cached(digest("prelude", self._identity(), *flags, *texts), make)
        return [*flags, "-include", str(header)]

    def runtime(self, *extra_flags: str) -> Path:
        """As one translation unit, so that the hooks inline what they call."""
        flags = ["-O2", "-fcf-protection=none", *extra_flags, "-ldl", *torch_libraries("c10")]
        flags = [*COMMON_FLAGS, *torch_flags(), "-fvisibility=hidden", "-Wl,-Bsymbolic-functions", *flags]

        def make(folder: Path) -> Path:
            unit, library = folder / "unit.cpp", folder / f"{OWN_LIBRARY}runtime.so"
            unit.write_text("".join(f'#include "{path}"\n' for path in sorted(PACKAGE.glob("runtime/*.cpp"))))
            # Kernels name it by its soname, so they find the copy that the process has loaded.
            command = [self.path, str(unit), *flags, "-shared", f"-Wl,-soname,{library.name}"]
            run_compiler([*command, "-o", library], failure=WarpcheckError)
            return library

        sources = "".join(path.read_text() for path in sorted(PACKAGE.glob("runtime/*.*")))
        return cached(digest(self._identity(), *flags, sources, _closure(sources)), make)

    def fingerprint(self) -> str:
        """Kernels depend on the runtime only through the headers."""
        files = [*PACKAGE.glob("*.py"), *plain_bindings.FOLDER.iterdir(), *INCLUDE.rglob("*.h")]
        texts = (path.read_bytes() for path in [*sorted(files), Path(lexer.__file__)])
        return digest(self._identity(), *self.kernel_flags(with_torch=False), *texts)

    def _identity(self) -> str:
        return digest(
            tool_version(self.path), torch.__version__, str(plain_bindings.TORCH), platform.python_version()
        )


def find_compiler() -> Compiler:
    if platform.system() != "Linux":
        raise WarpcheckError(f"the emulator runs on Linux only, and this is {platform.system()}")
    return Compiler(find_cxx())


def _fma_flags() -> list[str]:
    """nvcc fuses multiplications and additions, and so do we where the processor can."""
    return ["-mfma"] if torch.backends.cpu.get_cpu_capability().startswith("AVX") else []


@functools.cache
def _closure(text: str) -> str:
    """A digest of the headers of ours that `text` includes, however indirectly."""
    names = re.findall(r'#include ["<](warpcheck/[\w.]+)', text)
    headers = [(INCLUDE / name).read_text() for name in sorted(set(names))]
    return digest(*headers, *map(_closure, headers))
