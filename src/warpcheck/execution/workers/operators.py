"""Runs `torch.library.opcheck` on each custom operator that a kernel calls, with that call's arguments."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import allclose
from torch.utils._pytree import tree_map_only

from warpcheck.execution.job import Seen
from warpcheck.model.trial import Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.exhaustion import raise_if_out_of_memory
from warpcheck.oracle.outputs import in_computable_dtype
from warpcheck.oracle.trace import OperatorMode

_TESTS = {
    "test_schema": "does not do what its schema says",
    "test_autograd_registration": "is registered wrongly for autograd",
    "test_faketensor": "does not return what its fake kernel says",
}
# A fake kernel is only needed under torch.compile, which says so itself.
_NO_FAKE = re.compile(r"no fake impl registered|no fake impl or Meta kernel|UnsupportedOperatorException")
_MOST_CALLS_OF_ONE = 2
_TORCH = Path(torch.__file__).parent


class _OperatorCall(NamedTuple):
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    records_gradients: bool


class CustomOperators:
    """Those that were registered after it was made, and not by torch itself."""

    def __init__(self) -> None:
        self._seen = set(torch._C._dispatch_get_all_op_names())
        self.names: set[str] = set()
        self._modules = 0

    def update(self) -> None:
        # Listing them takes a millisecond, and operators are registered as something is imported.
        if self._modules == (modules := len(sys.modules) + len(torch.ops.loaded_libraries)):
            return
        self._modules = modules
        for name in set(torch._C._dispatch_get_all_op_names()) - self._seen:
            self._seen.add(name)
            place = re.search(r"debug: registered at (.*):\d+", torch._C._dispatch_dump(name))
            file = Path(place[1] if place else "")
            # `custom_op` registers from inside torch, for whoever calls it.
            is_made_for_user = file.is_relative_to(_TORCH / "_library") or not file.is_relative_to(_TORCH)
            if is_made_for_user and not _is_made_by_torch(name):
                self.names.add(name)


def _is_made_by_torch(name: str) -> bool:
    made = torch._library.custom_ops.OPDEFS.get(name)
    return getattr(getattr(made, "_init_fn", None), "__module__", "").startswith("torch.")


class _Recorder(OperatorMode):
    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self._names = names
        self.calls: list[_OperatorCall] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func.name() in self._names and sum(c.operator is func for c in self.calls) < _MOST_CALLS_OF_ONE:
            copies = tree_map_only(torch.Tensor, _copy, (args, kwargs or {}))
            self.calls.append(_OperatorCall(func, copies[0], copies[1], torch.is_grad_enabled()))
        return func(*args, **(kwargs or {}))


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    """With its strides, gaps and all."""
    if tensor.layout is not torch.strided:
        return tensor
    storage, place = (
        tensor.untyped_storage().clone(),
        (tensor.storage_offset(), tensor.shape, tensor.stride()),
    )
    return tensor.new_empty(0).set_(storage, *place).detach().requires_grad_(tensor.requires_grad)


def _allclose(one: torch.Tensor, other: torch.Tensor, **how: Any) -> bool:
    """opcheck finds a write with this, which torch lacks for 8-bit floats."""
    return allclose(in_computable_dtype(one), in_computable_dtype(other), **how)


@contextmanager
def checking_operators(operators: CustomOperators, notes: dict[str, None]) -> Iterator[None]:
    """Raises `Seen` once the calls inside it have returned."""
    operators.update()
    with _Recorder(operators.names) as recorder:
        yield
    for call in recorder.calls:
        tests = [test for test in _TESTS if call.records_gradients or test != "test_autograd_registration"]
        with torch.set_grad_enabled(call.records_gradients), mock.patch("torch.allclose", _allclose):
            results = torch.library.opcheck(*call[:3], test_utils=tests, raise_exception=False)
        name = call.operator.name()
        for test, error in results.items():
            if not isinstance(error, Exception):
                continue
            raise_if_out_of_memory(error)
            if not _NO_FAKE.search(repr(error)):
                raise Seen(Symptom(Kind.PROPERTY, f"`{name}` {_TESTS[test]}: {str(error).strip()}"))
            notes[f"`{name}` has no fake kernel, so torch.compile cannot trace it"] = None
