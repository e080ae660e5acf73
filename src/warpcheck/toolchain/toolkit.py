"""Where the CUDA toolkit keeps its headers and libraries."""

import functools
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain.tools import find_nvcc, run_compiler

_MISSING_LIBRARY = re.compile(
    r"(?:fatal error: |cannot find -l)((?:cublas(?:_v2|_api|Lt|Xt)?|cudnn|cufft(?:Xt)?|curand(?:_kernel)?"
    r"|cusolver(?:Dn|Sp)?|cusparse(?:_v2|Lt)?|nvrtc)\b(?:\.h)?)"
)


@dataclass(frozen=True)
class Toolkit:
    nvcc: str
    include_dirs: tuple[Path, ...]
    library_dirs: tuple[Path, ...]

    def link_flags(self, flags: tuple[str, ...]) -> list[str]:
        """`flags` with the folders that they need, at link time and when the library is loaded."""
        folders = [*self.library_dirs, *wheel_folders("lib")]
        return [
            *(self._located(flag) for flag in flags),
            *(f"-L{folder}" for folder in folders),
            *(f"-Wl,-rpath,{folder}" for folder in folders if folder.name != "stubs"),
        ]

    def _located(self, flag: str) -> str:
        """NVIDIA's wheels ship `libcufft.so.12` and no `libcufft.so`, so `-lcufft` needs the full name."""
        name = f"lib{flag[2:]}.so"
        if flag.startswith("-l") and not any((folder / name).exists() for folder in self.library_dirs):
            for folder in wheel_folders("lib"):
                for library in sorted(folder.glob(f"{name}.*")):
                    return f"-l:{library.name}"
        return flag


def find_toolkit() -> Toolkit:
    return _describe(find_nvcc())


def missing_library(build_error: str) -> str | None:
    """The library or header that a build could not find, if it is one that small installations leave out."""
    match = _MISSING_LIBRARY.search(build_error)
    return match and match[1]


def wheel_folders(kind: str) -> list[Path]:
    """The `include` or `lib` folders of the NVIDIA wheels that a CUDA build of torch installs."""
    return [
        folder for entry in sys.path for folder in sorted(Path(entry).absolute().glob(f"nvidia/*/{kind}"))
    ]


@functools.cache
def _describe(nvcc: str) -> Toolkit:
    # nvcc may be a link or a script, so ask it for its folders.
    report = run_compiler([nvcc, "--dryrun", "-E", "-x", "cu", "-"], failure=WarpcheckError)

    def folders(variable: str) -> tuple[Path, ...]:
        words = shlex.split(" ".join(re.findall(rf"^#\$ \w*{variable}=(.*)", report, re.MULTILINE)))
        paths = [Path(re.sub("^-[IL]", "", word)).resolve() for word in words if word != "-isystem"]
        return tuple(path for path in paths if path.is_dir())

    return Toolkit(nvcc, folders("INCLUDES"), folders("LIBRARIES"))
