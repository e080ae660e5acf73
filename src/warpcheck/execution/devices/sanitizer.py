"""Runs a worker under NVIDIA's compute-sanitizer, and reads the faults out of its log."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from warpcheck.model.errors import WarpcheckError
from warpcheck.model.observation import DeviceFault
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.tools import USUAL_TOOLKIT, find_nvcc

Tool = Literal["memcheck", "racecheck"]

_MARKER = "WARPCHECK_UNDER_SANITIZER"
# Parts of the mangled names of PyTorch's and NVIDIA's kernels. Leaving them out is also much faster.
_FOREIGN_KERNELS = ("2at6native", "at_cuda_detail", "cudnn", "cublas", "xmma", "nvjet")
_REPORT = re.compile(r"^=+ (?=\S)(.*(?:\n=+  .*)*)", re.MULTILINE)
_SITE = re.compile(r"\bat (?P<function>.+?)(?:\+0x[0-9a-f]+)? in (?P<line>.+?:\d+)")
_ANY_FAULT = re.compile(r"^=+ (Error: Race reported|Invalid __)", re.MULTILINE)
_ACCESS = re.compile(r"(Read|Write) access")


def find_sanitizer() -> str | None:
    folders = [os.environ.get("PATH", ""), f"{USUAL_TOOLKIT}/bin"]
    with suppress(WarpcheckError):
        folders.insert(0, str(Path(find_nvcc()).resolve().parent))
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def command(tool: Tool, log: Path) -> list[str]:
    """What to put before a worker's command line. The log is complete once that process has ended."""
    sanitizer = find_sanitizer()
    if sanitizer is None:
        raise WarpcheckError("compute-sanitizer was not found. It comes with the CUDA toolkit.")
    return [
        *("env", f"{_MARKER}=1", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", sanitizer),
        *("--tool", tool, "--log-file", str(log).replace("%", "%%"), "--target-processes", "all"),
        *("--strip-paths", "no", "--show-backtrace", "device", "--report-api-errors", "no"),
        *("--print-limit", "50"),
        # Without a gap, an overrun may land in the next tensor and look legal.
        *(("--padding", "256") if tool == "memcheck" else ()),
        *(word for name in _FOREIGN_KERNELS for word in ("--kernel-name-exclude", f"kns={name}")),
    ]


def is_under_sanitizer() -> bool:
    return _MARKER in os.environ


def read_faults(log: Path) -> list[DeviceFault]:
    """The distinct faults in kernels that have line information, which the user's have and NVIDIA's lack.

    Raises `WarpcheckError` if the sanitizer did not check the run, or saw a fault that it cannot locate.
    """
    try:
        text = log.read_text(errors="replace")
    except OSError:
        raise WarpcheckError("compute-sanitizer wrote no log") from None
    faults: dict[tuple[Kind, tuple[str, ...]], DeviceFault] = {}
    for report in _REPORT.findall(text):
        if fault := _fault(report):
            faults.setdefault((fault.kind, fault.lines), fault)
    refusal = re.search(r"^=+ (?:Error|Internal Sanitizer Error): (?!Race|Potential)(.*)", text, re.MULTILINE)
    if not faults and (refusal or "SUMMARY" not in text):
        reason = refusal[1] if refusal else "it was stopped early"
        raise WarpcheckError(f"compute-sanitizer could not check the run: {reason}")
    if not faults and _ANY_FAULT.search(text):
        raise WarpcheckError("compute-sanitizer saw a fault in code that was built without -lineinfo")
    return list(faults.values())


def _fault(report: str) -> DeviceFault | None:
    title = report.partition("\n")[0]
    sites = [
        site for site in _SITE.finditer(report) if not site["function"].startswith(("at::", "void at::"))
    ]
    if not sites:
        return None
    lines = tuple(dict.fromkeys(site["line"] for site in sites))
    # A race that is only a warning lies within one warp, which code in lockstep may rely on.
    if title.startswith("Error: Race reported"):
        first, second = (access.lower() for access in (_ACCESS.findall(report) * 2)[:2])
        return DeviceFault(
            Kind.RACE, f"a {first} and a {second} of shared memory with no barrier between", lines
        )
    if title.startswith("Invalid __"):
        kind = Kind.CRASH if "is misaligned" in report else Kind.OUT_OF_BOUNDS
        what = "misaligned" if kind is Kind.CRASH else "out-of-bounds"
        return DeviceFault(kind, title.replace("Invalid", what).replace("__", ""), lines)
    return None
