"""`warpcheck doctor`."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Literal

import typer

from warpcheck.apps import flags
from warpcheck.apps.options import configuration, resolve
from warpcheck.apps.running import working_root
from warpcheck.execution.devices import discovery, sanitizer
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.vocabulary import DeviceChoice, Verdict
from warpcheck.report.findings import plain
from warpcheck.toolchain import cache, tools

_OLDEST_TORCH = (2, 11)
_GIB = 2**30
# Precompiled headers for torch extensions take most of this.
_LEAST_FREE_BYTES = 2 * _GIB
_TEST_SOURCE = "#include <span>\nint main() { return std::span<int>().size(); }\n"


def _system() -> str:
    if platform.system() != "Linux":
        raise WarpcheckError(
            f"warpcheck runs on Linux, and this is {platform.system()}. Use a container or WSL."
        )
    return f"Linux on {platform.machine()}, Python {platform.python_version()}"


def _torch() -> str:
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError:
        raise WarpcheckError("it is not installed. Run `pip install torch`.") from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TORCH:
        raise WarpcheckError(f"{version} is too old. Install {'.'.join(map(str, _OLDEST_TORCH))} or later.")
    cuda = discovery.torch_cuda_version()
    return f"{version}, built for {f'CUDA {cuda}' if cuda else 'the CPU only'}"


def _compiler() -> str:
    compiler = tools.find_cxx()
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "trial.cpp")).write_text(_TEST_SOURCE)
        try:
            command = [compiler, "-std=c++20", str(source), "-o", f"{folder}/trial"]
            tools.run_compiler(command, failure=WarpcheckError)
            if not Path(folder, "trial").exists():
                raise WarpcheckError("it wrote nothing")
        except WarpcheckError as error:
            fix = "Install g++ 12 or later, and set CXX to its path."
            raise WarpcheckError(f"{compiler} cannot build C++20. {fix}\n{error}".strip()) from None
    return f"{compiler}: {tools.tool_version(compiler).partition(chr(10))[0]}"


def _driver() -> str:
    if (tool := shutil.which("nvidia-smi")) is None:
        if discovery.survey().labels:
            return "it answers; nvidia-smi, which would give its version, was not found"
        raise WarpcheckError("none was found. A GPU needs NVIDIA's driver; a container needs `--gpus all`.")
    try:
        query = [tool, "--query-gpu=driver_version", "--format=csv,noheader"]
        done = subprocess.run(
            query, capture_output=True, text=True, timeout=discovery.QUERY_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        raise WarpcheckError(
            "nvidia-smi fails. Reboot if the driver was just updated, or install it again."
        ) from None
    return done.stdout.partition("\n")[0]


def _gpu() -> str:
    found = discovery.survey()
    if found.problem:
        raise WarpcheckError(
            f"one is present but cannot be used: {found.problem}. Or use `--device emulator`."
        )
    if not found.labels:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        raise WarpcheckError(
            "none was found" + ("" if visible is None else f" with CUDA_VISIBLE_DEVICES={visible!r}")
        )
    return ", ".join(found.labels)


def _toolkit() -> str:
    nvcc, wanted = tools.find_nvcc(), discovery.torch_cuda_version()
    release = re.search(r"release ((\d+)\.\d+)", tools.tool_version(nvcc))
    if release is None:
        raise WarpcheckError(f"{nvcc} does not say its release. Set CUDA_HOME to a CUDA toolkit's folder.")
    if wanted and wanted.partition(".")[0] != release[2]:
        raise WarpcheckError(
            f"{nvcc} is CUDA {release[1]}, and torch is built for {wanted}. "
            f"Set CUDA_HOME to a CUDA {wanted.partition('.')[0]} toolkit, or install a torch that matches."
        )
    return f"{nvcc}: CUDA {release[1]}"


def _sanitizer() -> str:
    if (path := sanitizer.find_sanitizer()) is None:
        raise WarpcheckError(
            "compute-sanitizer was not found, so a GPU run lacks that probe. The CUDA toolkit has it."
        )
    return path


def _cache() -> str:
    root, limit = cache.cache_root(), cache.size_limit()
    cache.require_writable(root)
    free = shutil.disk_usage(root).free
    if free < _LEAST_FREE_BYTES:
        fix = "Free some space, or set WARPCHECK_CACHE to a folder on another disk."
        raise WarpcheckError(f"only {free / _GIB:.1f} GiB are free at {root}. {fix}")
    if os.statvfs(root).f_flag & os.ST_NOEXEC:
        raise WarpcheckError(f"{root} is mounted noexec. Set WARPCHECK_CACHE to a folder on another disk.")
    used = cache.cache_size() / _GIB
    return f"{root}: {used:.1f} of {limit / _GIB:g} GiB (WARPCHECK_CACHE_GIB sets the limit)"


def _project() -> str:
    settings = resolve({"device": DeviceChoice.EMULATOR}, working_root())
    return f"failures are saved in {settings.reports}"


_CHECKS: dict[str, tuple[Callable[[], str], Literal["always", "on a GPU", "never"]]] = {
    "system": (_system, "always"),
    "torch": (_torch, "always"),
    "compiler": (_compiler, "always"),
    # Only torch extensions need them.
    "headers": (lambda: str(tools.python_include() / "Python.h"), "never"),
    "driver": (_driver, "on a GPU"),
    "GPU": (_gpu, "on a GPU"),
    "toolkit": (_toolkit, "on a GPU"),
    "sanitizer": (_sanitizer, "never"),
    "cache": (_cache, "always"),
    "project": (_project, "always"),
}
"""Each says what it found, or raises `WarpcheckError` with the fix. Beside it: when it is needed."""


def doctor(device: flags.Device = None) -> None:
    """Check the compiler, toolkit, driver, GPU and cache. Exits with 2 if the gate could not run."""
    # A configuration that cannot be read gets its own line below.
    with suppress(WarpcheckError):
        device = device or configuration(working_root()).get("device")
    if (device := device or DeviceChoice.AUTO) not in list(DeviceChoice):
        raise WarpcheckError(f"--device must be one of {', '.join(DeviceChoice)}, not {device!r}")
    found = discovery.survey()
    on_gpu = device == DeviceChoice.CUDA or (
        device == DeviceChoice.AUTO and bool(found.labels or found.problem)
    )
    problems = 0
    for name, (look, needed) in _CHECKS.items():
        try:
            status, words = "ok", look()
        except (WarpcheckError, OSError) as error:
            is_needed = needed == "always" or (needed == "on a GPU" and on_gpu)
            status, words = "PROBLEM" if is_needed else "note", str(error)
            problems += is_needed
        print(plain(f"{status:9}{name:11}{words}").replace("\n", "\n" + " " * 20))
    where = "the GPU" if on_gpu else "the emulator, which needs no GPU, driver or toolkit"
    print(
        f"\nFix each PROBLEM before checking kernels on {where}."
        if problems
        else f"\nReady to check kernels on {where}."
    )
    raise typer.Exit(Verdict.UNCHECKED.exit_code if problems else 0)
