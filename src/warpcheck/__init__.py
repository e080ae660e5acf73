"""A differential fuzzer for GPU kernels. The names in `__all__` are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from warpcheck import values
from warpcheck.core.errors import SpaceError, WarpcheckError
from warpcheck.core.parts import choice, dim, scalar, tensor
from warpcheck.core.space import Space
from warpcheck.core.target import Target

if TYPE_CHECKING:
    from warpcheck.builds.library import CudaLibrary
    from warpcheck.fronts.sweep.checker import Checker
    from warpcheck.loading.pair_file import PairFile

__all__ = [
    "Checker", "CudaLibrary", "PairFile", "Space", "SpaceError", "Target", "WarpcheckError", "choice", "dim",
    "scalar", "tensor", "values",
]  # fmt: skip

# pytest imports this package in every run of every project, so what is slow to import waits until used.
_LAZY = {
    "Checker": "warpcheck.fronts.sweep.checker",
    "CudaLibrary": "warpcheck.builds.library",
    "PairFile": "warpcheck.loading.pair_file",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'warpcheck' has no attribute {name!r}")
