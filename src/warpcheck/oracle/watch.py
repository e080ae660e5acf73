"""Watches a reference run: promotes its own casts to float64, and stops it when it costs too much.

Cost is counted in operations and elements, never in seconds, so a slow machine checks the same cases.
"""

import math
import re
import resource
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpcheck.model.budget import Cost
from warpcheck.oracle.masked_rows import masked_results
from warpcheck.oracle.order import Unordered
from warpcheck.oracle.ties import ranks_integers
from warpcheck.oracle.work import foreseen_work

_WIDER = {
    torch.float32: torch.float64, torch.float16: torch.float64, torch.bfloat16: torch.float64,
    torch.complex64: torch.complex128,
}  # fmt: skip
_CASTS = {
    "float": torch.float64,
    "half": torch.float64,
    "bfloat16": torch.float64,
    "cfloat": torch.complex128,
}
_CONTRACTION = re.compile(r"mm$|mv$|matmul|linear$|einsum|^sum$|dot|^inner$|^conv")
_WEIGHTS_PER_CALL = 512
_FACTORIES = frozenset({"empty", "zeros", "ones", "rand", "randn"})
_HEADROOM = 2**31
_STATM, _LONGEST_STATM = Path("/proc/self/statm"), 256
# A dozen float64 copies of everything, for gradients and intermediates.
_BYTES_PER_ELEMENT = 96


class TooCostly(BaseException):
    """Not an `Exception`, so that a reference's own handlers let it through."""


@cache
def _contracts(name: str) -> bool:
    return _CONTRACTION.search(name) is not None


def _requested(arguments: tuple[Any, ...]) -> int:
    shape = arguments[0] if arguments and isinstance(arguments[0], tuple | list) else arguments
    return math.prod(shape) if all(isinstance(size, int) for size in shape) else 0


def _picks_one(index: Any) -> bool:
    return int in map(type, index) if type(index) is tuple else type(index) is int


class AllocationLimit(TorchFunctionMode):
    """Stops a constructor before it allocates more than `most` elements, or stacks thousands of layers."""

    def __init__(self, most: float) -> None:
        super().__init__()
        self._left = most
        self._calls_left = most / _WEIGHTS_PER_CALL

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in _FACTORIES:
            self._left -= _requested(args)
        self._calls_left -= 1
        if min(self._left, self._calls_left) < 0:
            raise TooCostly
        return func(*args, **(kwargs or {}))


class WorkLimit(TorchFunctionMode):
    """Counts only the operations whose cost is foreseen, so views and small updates in place are free."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._left = most

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self._left -= foreseen_work(getattr(func, "__name__", ""), args, kwargs or {})
        if self._left < 0:
            raise TooCostly
        return func(*args, **(kwargs or {}))


class Watch(TorchFunctionMode):
    def __init__(self, limit: Cost, *, promote: bool, seeks_masked_rows: bool = False) -> None:
        """Seeking those reads every softmax's scores, which one run of a case is enough for."""
        super().__init__()
        self.operations = 0
        self.elements = 0
        self.steps = 0
        """How many slices were taken, one at a time, as a loop over an axis does."""
        self.promoted = False
        self.convolves = False
        self.contracts = False
        """Whether it sums products, as a tensor core could."""
        self.ranks_integers = False
        self.has_masked_rows = False
        self.unordered: Unordered | None = None
        self._limit = limit
        self._promote, self._seeks_masked_rows = promote, seeks_masked_rows

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if work := foreseen_work(name, args, kwargs):
            self._spend(work)
        # A view as another dtype reinterprets bits, so it must not be promoted like a cast.
        if self._promote and name != "view":
            if name in _CASTS:
                func, args, kwargs = torch.Tensor.to, (args[0], _CASTS[name]), {}
                self.promoted = True
            elif torch.dtype in map(type, args) or "dtype" in kwargs:
                args = tuple(map(self._wider, args))
                kwargs = {key: self._wider(value) for key, value in kwargs.items()}
        result = func(*args, **kwargs)
        self.convolves |= name.startswith(("conv", "fft_"))
        self.contracts |= _contracts(name)
        self.ranks_integers |= ranks_integers(name, args, kwargs)
        if self._seeks_masked_rows and not self.has_masked_rows:
            masked = masked_results(name, args, kwargs, result)
            self.has_masked_rows = masked is not None and bool(masked.any())
        if name == "topk":
            given = dict(zip(("input", "k", "dim", "largest", "sorted"), args, strict=False), **kwargs)
            if not given.get("sorted", True) and (shape := tuple(result[0].shape)):
                self.unordered = Unordered(shape, given.get("dim", -1) % len(shape))
        elif (
            name in ("sort", "argsort") and self.unordered and args and args[0].shape == self.unordered.shape
        ):
            self.unordered = None
        if isinstance(result, torch.Tensor):
            self.operations += 1
            self._spend(result.numel())
            self.steps += name == "select" or (name == "__getitem__" and _picks_one(args[1]))
        elif name == "unbind":
            self.steps += len(result)
        return result

    def _wider(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value in _WIDER:
            self.promoted = True
            return _WIDER[value]
        return value

    def _spend(self, elements: int) -> None:
        self.elements += elements
        if self.operations > self._limit.operations or self.elements > self._limit.elements:
            raise TooCostly


def bounded_memory(elements: int) -> AbstractContextManager[None]:
    """`elements` counts the case's inputs and weights."""
    return more_memory(_HEADROOM + _BYTES_PER_ELEMENT * elements)


@contextmanager
def more_memory(most: int) -> Iterator[None]:
    """Inside, an allocation fails if the process would then hold this many bytes more than now."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    with _STATM.open("rb", buffering=0) as pages:
        held = int(pages.read(_LONGEST_STATM).split()[5]) * resource.getpagesize()
    wanted = held + most
    resource.setrlimit(
        resource.RLIMIT_DATA, (wanted if soft == resource.RLIM_INFINITY else min(wanted, soft), hard)
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
