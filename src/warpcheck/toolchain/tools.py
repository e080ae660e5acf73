"""Finds the compilers, and runs them."""

import functools
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.toolchain.activity import compiling

USUAL_TOOLKIT = Path("/usr/local/cuda")
MESSAGE_LINES = 40
MESSAGE_WIDTH = 400
# Compiling never counts as a hang, so a compiler that never ends needs a limit of its own.
COMPILE_SECONDS = 1800

_ERROR = re.compile(r"\berror\b|\bfatal\b|undefined reference|cannot find", re.IGNORECASE)
_MACHINE_TROUBLE = re.compile(
    r"Killed signal|died due to signal 9|No space left on device|virtual memory exhausted"
    r"|cc1plus: out of memory|unsupported (GNU|clang) version|Python\.h: No such file"
)


def find_cxx() -> str:
    """The host C++ compiler: `$CXX`, or the first of the usual names."""
    chosen = os.environ.get("CXX")
    for name in [chosen] if chosen else ["g++", "c++", "clang++"]:
        if path := shutil.which(name):
            return path
    if chosen:
        raise WarpcheckError(f"the C++ compiler {chosen!r}, named by CXX, was not found")
    raise WarpcheckError("no C++ compiler was found. Install g++, or set CXX to a compiler's path.")


def find_nvcc() -> str:
    """nvcc, looked for in torch's order. Pair files often set CUDA_HOME for their author's machine."""
    homes = [home for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    folders = [*(f"{home}/bin" for home in homes), os.environ.get("PATH", ""), f"{USUAL_TOOLKIT}/bin"]
    if path := shutil.which("nvcc", path=os.pathsep.join(folders)):
        return path
    raise WarpcheckError(
        "nvcc was not found. Install the CUDA toolkit and set CUDA_HOME to its folder, "
        "or use `--device emulator`."
    )


def python_include() -> Path:
    """The folder of `Python.h`, which every torch extension needs."""
    folder = Path(sysconfig.get_path("include", scheme="posix_prefix"))
    if not (folder / "Python.h").exists():
        raise WarpcheckError(f"Python.h is not in {folder}. Install Python's headers (python3-dev).")
    return folder


@functools.cache
def tool_version(tool: str) -> str:
    """All that `tool --version` prints."""
    return run_compiler([tool, "--version"], failure=WarpcheckError)


def run_compiler(
    command: Sequence[str | Path], *, cwd: Path | None = None, failure: type[Exception] = BrokenKernel
) -> str:
    """Run one step of a build and return what it printed.

    Raises `failure` with the compiler's first errors, or `WarpcheckError` where the machine is at fault.
    """
    tool = Path(command[0]).name
    try:
        with compiling():
            done = subprocess.run(
                command,
                cwd=cwd,
                env={**os.environ, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=COMPILE_SECONDS,
            )
    except OSError as error:
        raise WarpcheckError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise WarpcheckError(f"{tool} did not finish within {COMPILE_SECONDS} s") from None
    if done.returncode == 0:
        return done.stdout
    if done.returncode < 0:
        raise WarpcheckError(f"{tool} was stopped by signal {-done.returncode}; memory may have run out")
    kind = WarpcheckError if _MACHINE_TROUBLE.search(done.stdout) else failure
    raise kind(f"{tool} failed:\n{_first_errors(done.stdout)}")


def compile_text(command: Sequence[str], text: str, path: Path) -> Path:
    """Write `text` to `path`, compile it with `command`, and return the object file."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
    product = path.with_name(f"{path.name}.o")
    run_compiler([*command, "-c", path, "-o", product])
    return product


def _first_errors(output: str) -> str:
    lines = output.strip().splitlines()
    start = next((number for number, line in enumerate(lines) if _ERROR.search(line)), 0)
    shown = [line[:MESSAGE_WIDTH] for line in lines[start : start + MESSAGE_LINES]]
    hidden = len(lines) - start - len(shown)
    return "\n".join([*shown, f"... and {hidden} more lines"] if hidden else shown)
