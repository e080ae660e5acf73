"""Runs a reference on tensors that the user made, as `ReferenceRuns` does on those of a case."""

from typing import Any

import torch
from torch import nn

from warpcheck.inputs.tensors import Call
from warpcheck.model.budget import Cost
from warpcheck.model.case import Case
from warpcheck.model.errors import BrokenReference
from warpcheck.model.signature import Group, Signature
from warpcheck.oracle.exhaustion import raise_if_out_of_memory
from warpcheck.oracle.holdings import Holdings
from warpcheck.oracle.nudge import Nudge
from warpcheck.oracle.outputs import OddOutput, Outputs, flatten, is_gradient, is_inexact, overwritable
from warpcheck.oracle.reference import ReferenceRuns, Weights
from warpcheck.oracle.trace import OperatorMode, tensors_in


class _Reading(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.storages: set[torch.UntypedStorage] = set()

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.storages.update(each.untyped_storage() for each in tensors_in([*args, *kwargs.values()]))
        return func(*args, **kwargs)


class GivenRuns(ReferenceRuns):
    """Every tensor that the call holds is an argument here, so each keeps its own dtype and device."""

    def __init__(self, holdings: Holdings, upstream: Outputs) -> None:
        self._holdings, self._flows = holdings, upstream
        self._has_gradients = torch.is_grad_enabled() or bool(upstream)
        held = holdings.tensors
        self.leaves = {
            n: t for n, t in held.items() if upstream and t.requires_grad and n in holdings.arguments
        }
        """The user's own tensors whose gradients are judged."""
        self.returned: Outputs = {}
        self.read: Outputs = {}
        """The arguments, and those other tensors that the reference uses. Only they say how it rounds."""
        self._expected: Outputs = {}
        self._is_first = True
        with torch.inference_mode(False):
            # Backward kernels may overwrite their inputs.
            tensors = {
                name: each.detach().clone() if upstream else each.detach() for name, each in held.items()
            }
        super().__init__(
            no_grad_outputs=(),
            new_model=lambda: self._apply,
            call=Call(
                case=Case(dims={}, dtype="float32", grads=tuple(self.leaves)),
                init=None,
                arguments=tensors,
                layouts={},
                signature=Signature(Group(tuple, dict(enumerate(held))), Group(dict, {})),
            ),
            labels=frozenset(held),
            log_gates=frozenset(name for name, each in tensors.items() if _is_log_gate(each)),
            shared=Weights(),
            may_hold_results=frozenset(),
            device=next((each.device for each in held.values() if each.is_cuda), torch.device("cpu")),
            fix_randomness=False,
            smooth_forms=set(),
        )

    def first_run(self) -> Outputs:
        """In the tensors' own dtypes, so what it raises is the reference's own error."""
        try:
            return self._run(None)
        except OddOutput as odd:
            raise BrokenReference(f"in the reference's result, {odd}") from None

    def find_truth(self, native: Outputs) -> None:
        """`native` are the first run's results, in the dtypes that the kernel is to give them in."""
        self._expected, self._is_first = native, False
        try:
            self.start(Cost(), dtype_is_promised=True)
        except Exception as error:
            raise_if_out_of_memory(error)
            raise BrokenReference(
                "no bound can be derived, since the reference runs neither in float64 nor in float32: "
                f"{type(error).__name__}: {error}"
            ) from error
        self.prepare_native()

    def _run_natively(self) -> Outputs:
        return self._expected

    def _upstream_for(self, outputs: Outputs, nudge: Nudge | None) -> Outputs:
        self.upstream = {k: v for k, v in self._flows.items() if k in outputs and outputs[k].requires_grad}
        upstream = {label: values.to(outputs[label]) for label, values in self.upstream.items()}
        return {label: nudge.moved(values) for label, values in upstream.items()} if nudge else upstream

    def _apply(self, *tensors: torch.Tensor) -> Any:
        held = self._holdings.tensors
        with torch.set_grad_enabled(self._has_gradients):
            copies = {name: _in_place_of(held[name], new) for name, new in zip(held, tensors, strict=True)}
            function, args, kwargs = self._holdings.with_tensors(copies)
            if self._is_first:
                with _Reading() as reading:
                    self.returned = flatten(result := function(*args, **kwargs))
                self._note_read(copies, reading.storages)
                return result
            result = function(*args, **kwargs)
        if not self.truth and _shapes(flatten(result)) != _shapes(self._expected):
            # As one does that views its floats as integers.
            raise ValueError("its results have other shapes in a wider dtype")
        return result

    def _note_read(self, copies: Outputs, storages: set[torch.UntypedStorage]) -> None:
        storages |= {out.untyped_storage() for out in self.returned.values()}
        self.read = {
            name: self._call.arguments[name]
            for name, each in copies.items()
            if each.layout is torch.strided
            and (name in self._holdings.arguments or each.untyped_storage() in storages)
        }


def _in_place_of(original: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """A reference may take gradients itself, so it needs leaves where the user has them."""
    new = new.to(original.device)
    if new.requires_grad:
        return new
    if isinstance(original, nn.Parameter):
        return nn.Parameter(new, original.requires_grad)
    new.requires_grad_(original.requires_grad)
    return new if original.is_leaf else overwritable(new)


def _shapes(outputs: Outputs) -> dict[str, torch.Size]:
    return {label: out.shape for label, out in outputs.items() if not is_gradient(label)}


def _is_log_gate(tensor: torch.Tensor) -> bool:
    is_real = is_inexact(tensor) and not tensor.is_complex() and tensor.layout is torch.strided
    return is_real and bool((tensor <= 0).all()) and bool(tensor.any())
