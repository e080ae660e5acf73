"""Finds out which GPUs there are and whether torch can use them, without torch or CUDA."""

import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

QUERY_SECONDS = 60
_STUB_LIBRARY, _NO_DEVICE = 34, 100


@dataclass(frozen=True)
class Survey:
    labels: tuple[str, ...] = ()
    """A short name for each visible GPU."""
    problem: str | None = None
    """Why a GPU that is present cannot be used."""
    memories: tuple[int, ...] = ()
    """The bytes of each usable GPU."""


@functools.cache
def survey() -> Survey:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        return Survey()
    return interpret(_ask_driver(), any(Path("/dev").glob("nvidia[0-9]*")), torch_cuda_version())


def interpret(answer: dict[str, Any], has_device_files: bool, torch_cuda: str | None) -> Survey:
    """Judge what `driver_query` printed."""
    if answer["status"] != 0:
        absent = answer["status"] in (None, _STUB_LIBRARY, _NO_DEVICE) and not has_device_files
        return Survey() if absent else Survey(problem=answer["error"])
    labels = tuple(_label(name) for name in answer["names"])
    driver_major = answer["version"] // 1000
    if labels and torch_cuda is None:
        return Survey(labels, "the installed torch is a CPU build; install a CUDA build")
    if labels and torch_cuda and int(torch_cuda.split(".")[0]) > driver_major:
        return Survey(labels, f"torch needs CUDA {torch_cuda}, and the driver supports {driver_major}")
    return Survey(labels, memories=tuple(answer["memories"]))


def _ask_driver() -> dict[str, Any]:
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("driver_query.py"))]
    try:
        done = subprocess.run(command, capture_output=True, timeout=QUERY_SECONDS, check=True)
        return json.loads(done.stdout)
    except (subprocess.SubprocessError, ValueError):
        return {"status": -1, "error": "the driver crashed or did not answer"}


def torch_cuda_version() -> str | None:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    text = Path(spec.origin).with_name("version.py").read_text()
    match = re.search(r"^cuda\b.*= *['\"]([\d.]+)", text, re.MULTILINE)
    return match[1] if match else None


def _label(name: str) -> str:
    """`NVIDIA H100 80GB HBM3` becomes `H100`."""
    return re.sub(r"^(NVIDIA |Tesla |GeForce )+|[ -](\d+GB|SXM|PCIe|NVL).*", "", name, flags=re.IGNORECASE)
