"""A probe is one way to call a kernel."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from warpcheck.inputs.call import Call
from warpcheck.model.case import Case
from warpcheck.model.observation import Conditions
from warpcheck.model.outcome import Symptom
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs

Model = Callable[..., Any]
Placed = dict[str, Any]
WorkerKind = Literal["lasting", "throwaway", "sanitizer"]


class Seen(Exception):
    """Ends a call early with a fault that needs no reference to see."""

    def __init__(self, symptom: Symptom) -> None:
        super().__init__(symptom.message)
        self.symptom = symptom


class Bench(Protocol):
    """What a probe works with, inside the kernel worker."""

    call: Call
    earlier: Call
    """The same as `call` for probes that make no earlier one."""

    def model(self, call: Call) -> Model:
        """A new instance of the kernel, on the device, with the call's weights. The latest two can run."""

    def set_weights(self, model: Model, call: Call, *, in_place: bool) -> None: ...

    def place(self, call: Call) -> Placed:
        """The call's arguments on the device, in their layouts."""

    def refill(self, placed: Placed, values: Placed) -> None:
        """Write new values at the same addresses."""

    def forward(self, model: Model, placed: Placed) -> Outputs:
        """The kernel's own output tensors, with nothing checked or copied."""

    def run(
        self,
        model: Model,
        placed: Placed,
        call: Call,
        *,
        backward_passes: int = 1,
        before_backward: Callable[[], object] = ...,
    ) -> Outputs:
        """Copies of the outputs and gradients as they are when the call returns.

        `before_backward` runs once the upstream gradients are on the device.
        """

    def returned(self) -> Outputs:
        """The kernel's own outputs and gradients from the latest `run`."""

    def busy_side_stream(self) -> AbstractContextManager[None]: ...


def call_once(bench: Bench) -> list[Outputs]:
    return [bench.run(bench.model(bench.call), bench.place(bench.call), bench.call)]


def other_values(case: Case) -> Case:
    return replace(case, seed=case.seed + 1, probe=None, earlier=None)


@dataclass(frozen=True, kw_only=True)
class Probe:
    name: str
    trigger: Trigger | None
    when: str
    """Completes "wrong values ..." in a finding's title."""
    control: str
    """Completes "passes when ..."."""
    run: Callable[[Bench], list[Outputs]] = call_once
    conditions: Callable[[Case], Conditions] = lambda _: Conditions()
    earlier: Callable[[Case], Case] | None = None
    needs: Literal["weights", "gradients", "sizes"] | None = None
    only_on: Literal["cuda", "emulator"] | None = None
    counterpart: str | None = None
    """The probe that looks for the same fault on the other device."""
    worker: WorkerKind = "lasting"
    """A throwaway one is replaced when the kernel raises."""
    may_refuse: bool = False
    """Whether a kernel may refuse this way of being called, even for inputs that it promises to accept."""
