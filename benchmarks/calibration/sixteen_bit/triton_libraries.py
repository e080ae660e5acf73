"""Imports a library only in the process that calls it, since importing one may start CUDA."""

import importlib
from functools import cache
from typing import Any

from warpcheck.execution.devices.triton_tuning import take_over_autotuning

_pin_autotuners = cache(take_over_autotuning)


def load(module: str, name: str) -> Any:
    """From then on, each tuned kernel compiles only the first of its configurations that fits the GPU."""
    _pin_autotuners()
    return getattr(importlib.import_module(module), name)
