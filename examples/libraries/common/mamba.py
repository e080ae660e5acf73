"""mamba-ssm's Triton operators, with no build of its CUDA extension."""

import importlib
import importlib.util
import sys
from types import ModuleType


def triton_ops(name: str) -> ModuleType:
    # The package's `__init__` imports the extension and `transformers`, so it is not run.
    if "mamba_ssm" not in sys.modules and (spec := importlib.util.find_spec("mamba_ssm")):
        sys.modules["mamba_ssm"] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"mamba_ssm.ops.triton.{name}")
