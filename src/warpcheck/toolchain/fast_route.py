"""Builds an extension without nvcc ever reading torch's headers, which is most of a build's time.

A CUDA source is split in two. nvcc gets the device code, with the flags that torch would give it. The
C++ compiler gets the host code, unoptimized and on top of a precompiled header.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.toolchain import header_needs, plain_bindings
from warpcheck.toolchain.commands import Commands
from warpcheck.toolchain.lexer import CannotParse, masked
from warpcheck.toolchain.prebuilt import precompiled_header
from warpcheck.toolchain.request import Source
from warpcheck.toolchain.split import Halves, split
from warpcheck.toolchain.tools import compile_text, run_compiler, tool_version

_INCLUDE = Path(__file__).with_name("include")
# These change what nvcc makes of host code, or how its objects are linked.
_NEEDS_NVCC_THROUGHOUT = re.compile(
    r"--?(default-stream|rdc|relocatable|dc$|dlto|include$|pre-include|ccbin|compiler-bindir|options-file|optf)"
)
_WITH_VALUE = re.compile(r"^(-D|-U|-I|-isystem|-Xcompiler|--compiler-options|--?std)(?:=?(.+))?$")


class NotApplicable(Exception):
    """This source must be built with torch's own commands (the plain route). It may well be valid."""


def can_serve(commands: Commands) -> bool:
    """Needs GCC, which reads the header's text if the precompiled one does not fit. Others fail."""
    request = commands.request
    return (
        request.module_name is not None
        and any(source.is_cuda for source in request.sources)
        and "Free Software Foundation" in tool_version(commands.cxx)
    )


def compile_source(commands: Commands, source: Source, folder: Path) -> list[Path]:
    """Object files, and the library of plain bindings where they need it."""
    header = header_needs.torch_header(source.text)
    if header is None:
        raise NotApplicable("the source does not start by including torch")
    if not source.is_cuda:
        return _compile_host(commands, source, header, list(commands.request.cxx_flags), folder / source.name)
    try:
        return _compile_halves(commands, source, header, folder)
    except (CannotParse, BrokenKernel) as error:
        raise NotApplicable(error) from None


def _compile_halves(commands: Commands, source: Source, header: str, folder: Path) -> list[Path]:
    host_flags = _host_share(commands.request.cuda_flags)
    halves = split(source.text)

    def compile_device(instances: str = "") -> Path:
        return _compile_device(commands, source, halves.device + instances, folder / "device_half.cu")

    with ThreadPoolExecutor(1) as pool:
        # Only the host half can tell which instances of a template kernel are wanted.
        early = None if halves.has_templates else pool.submit(compile_device)
        host, *bindings = _compile_host(
            commands, replace(source, text=halves.host), header, host_flags, folder / "host_half.cpp"
        )
        wanted = _wanted_kernels(host, halves)
        instances = [f"\ntemplate __global__ {name};" for name in wanted if name.startswith("void ")]
        device = early.result() if early else compile_device("".join(instances) + "\n")
    if missing := set(wanted) - set(_symbols(device, "--defined-only", "--extern-only")):
        raise NotApplicable(f"the device half lacks {min(missing)}")
    return [host, device, *bindings]


def _compile_device(commands: Commands, source: Source, half: str, path: Path) -> Path:
    """Tries without torch's headers first, which halves nvcc's time."""
    nvcc = commands.device(source)
    if _release(commands.toolkit.nvcc) >= (12, 8):  # Lets the host half link to template kernels.
        nvcc.append("-static-global-template-stub=false")
    if header_needs.basics_may_do(half):
        with suppress(BrokenKernel):
            return compile_text([*nvcc, "-include", str(_INCLUDE / "device_basics.h")], half, path)
    nvcc += ["-include", str(_INCLUDE / "device_half.h")]
    if header_needs.needs_complex(source.text):  # This header doubles nvcc's time.
        nvcc += ["-include", "c10/util/complex.h"]
    return compile_text(nvcc, half, path)


def _compile_host(
    commands: Commands, source: Source, header: str, flags: list[str], path: Path
) -> list[Path]:
    """Tries the smallest set of torch's headers first."""
    own = ["-include", str(_INCLUDE / "host_half.h")] if source.is_cuda else []
    for folder, precompiled in _stand_ins(source.text) if header == "torch/extension.h" else []:
        with suppress(BrokenKernel):
            has_module = "PYBIND11_" in masked(source.text)
            # First, so that it is built while another source waits for the header.
            bindings = [plain_bindings.library(commands.cxx, BrokenKernel)] if has_module else []
            command = _host_command(commands, source, precompiled, [f"-I{_INCLUDE / folder}", *flags])
            command += ["-include", str(plain_bindings.HEADER)] * has_module
            return [compile_text([*command, *own], source.text, path), *bindings]
    return [compile_text([*_host_command(commands, source, header, flags), *own], source.text, path)]


def _stand_ins(text: str) -> list[tuple[str, str]]:
    """Folders with a reduced `torch/extension.h`, smallest first, each with the header to precompile."""
    if header_needs.needs_all_of_torch(text):
        return []
    bare = [("bare", "ATen/core/Tensor.h")] if header_needs.only_lists_functions(text) else []
    return [*bare, ("slim", "torch/types.h")]


def _wanted_kernels(host: Path, halves: Halves) -> list[str]:
    """The kernels that the host half refers to. Only a template's instance is listed with its `void`."""
    symbols = _symbols(host, "--undefined-only")
    names = [re.match(r"(?:void )?(?:\w+::)*(\w*)", symbol) for symbol in symbols]
    return [symbol for symbol, name in zip(symbols, names, strict=True) if name and name[1] in halves.kernels]


def _symbols(path: Path, *options: str) -> list[str]:
    listing = run_compiler(["nm", "--demangle", *options, path], failure=WarpcheckError)
    return re.findall(r"^[0-9a-f ]+ \w (.+)$", listing, re.MULTILINE)


def _host_command(commands: Commands, source: Source, header: str, flags: list[str]) -> list[str]:
    standard = [commands.standard(), *(flag for flag in flags if flag.startswith("-std="))][-1]
    shared = [commands.cxx, *commands.system_flags(), "-fPIC", standard]
    rest = [flag for flag in flags if not re.match(r"-O|-g\d?$", flag)]
    precompiled = precompiled_header(shared, f"#include <{header}>\n")
    return [*shared, *commands.own_flags(source), *rest, "-include", str(precompiled)]


def _host_share(nvcc_flags: tuple[str, ...]) -> list[str]:
    """Those of nvcc's flags that it would hand to the host compiler."""
    share: list[str] = []
    remaining = iter(nvcc_flags)
    for flag in remaining:
        if _NEEDS_NVCC_THROUGHOUT.match(flag):
            raise NotApplicable(f"the flag {flag} affects host code")
        if match := _WITH_VALUE.match(flag):
            name, value = match[1], match[2] or next(remaining, "")
            if name in ("-Xcompiler", "--compiler-options"):
                share += value.replace(",", " ").split()
            elif name.endswith("std"):
                share.append(f"-std={value}")
            else:
                share += [name + item for item in value.split(",")]
    return share


def _release(nvcc: str) -> tuple[int, int]:
    match = re.search(r"release (\d+)\.(\d+)", tool_version(nvcc))
    return (int(match[1]), int(match[2])) if match else (0, 0)
