"""Carries out a program's steps on the device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, assert_never

import torch
from torch import allclose  # Bound now, since a kernel's file may replace `torch.allclose`.

from warpcheck.execution.devices.base import Device
from warpcheck.execution.job import Answer, Job, Repeated, Seen, Unsendable
from warpcheck.execution.tracing.python import tracing
from warpcheck.execution.workers.models import Instance, Models, give_weights
from warpcheck.execution.workers.operators import checking_operators
from warpcheck.execution.workers.replicas import folded, in_full, replicate, still_repeats
from warpcheck.execution.workers.untouched import Untouched
from warpcheck.inputs.layouts import CONTIGUOUS, lay_out, moved_into, write
from warpcheck.inputs.matching import Matching
from warpcheck.inputs.modules import move
from warpcheck.inputs.pieces import carried
from warpcheck.inputs.randomness import fixed_randomness
from warpcheck.inputs.tensors import Call, make_upstream, torch_dtype
from warpcheck.model import program as steps
from warpcheck.model.case import UPSTREAM, WEIGHTS
from warpcheck.model.trace import Line
from warpcheck.model.trial import Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.buffers import buffer_outputs, is_buffer
from warpcheck.oracle.outputs import (
    OddOutput,
    Outputs,
    aliases,
    computable,
    differs,
    flatten,
    gradient_label,
    gradients,
    has_changed,
    overwritable,
    written_outputs,
)

# All the runs of a program count as one call, and a large model must not be taken for a hang.
_SECONDS_FOR_MORE_RUNS = 1


@dataclass
class _Slot:
    """The arguments that were placed under one name, and what the latest call with them gave."""

    call: Call
    arguments: dict[str, Any]
    returned: Outputs = field(default_factory=dict)
    """The kernel's own tensors."""
    copies: Outputs = field(default_factory=dict)
    """Made at once, on the current stream, as the caller's next operation would read them."""
    result: Any = None
    """What it returned, as it was."""
    aliases: frozenset[tuple[str, str]] = frozenset()
    draws: list[Any] = field(default_factory=list)
    graph: Any = None


class Interpreter:
    def __init__(self, device: Device, models: Models, job: Job) -> None:
        self.matching = Matching()
        self.untouched = Untouched()
        self.notes: dict[str, None] = {}
        self.has_modules = False
        self.store: tuple[Line, ...] = ()
        self._device, self._models, self._job = device, models, job
        self._instances: dict[int, Instance] = {}
        self._slots: dict[str, _Slot] = {}
        self._called_last: _Slot | None = None
        self._streams = ExitStack()
        self._is_on_side_stream = False

    def run(self) -> list[Answer]:
        """Atomics may differ from run to run and still be right, so the furthest result is judged too."""
        first, others = self._run_steps(), list[list[Answer]]()
        deadline = monotonic() + _SECONDS_FOR_MORE_RUNS
        while 1 + len(others) < self._job.program.runs and (not others or monotonic() < deadline):
            others.append(self._run_steps())
        if (replication := self._job.replication) is not None:
            return [replace(first[0], outputs=ends) for ends in folded(first[0].outputs, replication)]
        return [*first, *max(others, key=lambda other: _distance(first, other), default=[])]

    def _run_steps(self) -> list[Answer]:
        answers, calls, slots = [], self._job.calls, self._slots
        slots.clear()
        with self._streams:
            for place, step in enumerate(self._job.program.steps):
                match step:
                    case steps.Build(case):
                        self._build(calls[case.key])
                    case steps.SetWeights(case, in_place):
                        self.untouched.look_again()
                        instance, weights = self._instance(calls[case.key]), calls[case.key].weights
                        give_weights(instance.model, instance.matching, weights, in_place=in_place)
                    case steps.Place(name, case):
                        freed = self._free(name)
                        slots[name] = _Slot(calls[case.key], self._place(calls[case.key], freed))
                    case steps.SetMode(evaluating):
                        for instance in self._instances.values():
                            instance.set_mode(evaluating=evaluating)
                    case steps.Refill(name, source):
                        self._refill(slots[name], slots[source])
                    case steps.Forward(name, no_grad):
                        self._restore(slots[name], place)
                        self._forward(slots[name], no_grad=no_grad)
                    case steps.Backward(name, keep_graph):
                        self._backward(slots[name], keep_graph=keep_graph)
                    case steps.SwitchStream():
                        self._is_on_side_stream = True
                        self._streams.enter_context(self._device.busy_side_stream())
                    case steps.Capture(name):
                        slots[name].graph = torch.cuda.CUDAGraph()
                        with torch.no_grad(), torch.cuda.graph(slots[name].graph):
                            slots[name].returned = self._call(slots[name])
                    case steps.Replay(name):
                        self._restore(slots[name], place)
                        slots[name].graph.replay()
                        slots[name].copies = _copies(slots[name].returned)
                        torch.cuda.synchronize()
                    case steps.Unchanged(name):
                        _require_unchanged(slots[name])
                    case steps.Judge(name):
                        answers.append(
                            Answer(
                                place,
                                slots[name].copies,
                                tuple(slots[name].draws),
                                aliases=slots[name].aliases,
                            )
                        )
                        self.store = self.store or self._watched_store(slots[name])
                    case steps.Relate(name):
                        answers[-1] = replace(answers[-1], pieces=tuple(self._pieces(slots[name].call)))
                    case steps.CheckOperators(name):
                        with checking_operators(self._models.operators, self.notes):
                            self._forward(slots[name])
                            self._backward(slots[name], keep_graph=False)
                    case _:
                        assert_never(step)
            self.untouched.look_again()
        self._is_on_side_stream = False
        return answers

    def _pieces(self, whole: Call) -> Iterator[Outputs]:
        slot = None
        for piece in whole.pieces:
            call, earlier = whole.of_piece(piece), slot
            slot = _Slot(call, self._place(call, {}))
            if earlier is not None and piece.continues:
                slot.arguments |= carried(piece, earlier.arguments, earlier.result)
            else:
                self._build(call)
            self._forward(slot, no_grad=not piece.has_backward)
            if piece.has_backward:
                self._backward(slot, keep_graph=False)
            # The next piece may be given this one's tensors.
            self.untouched.look_again()
            yield slot.copies

    def _watched_store(self, slot: _Slot) -> tuple[Line, ...]:
        label, index = self._job.program.conditions.watched or ("", ())
        output = slot.returned.get(label)
        if output is None or len(index) != output.dim():
            return ()
        offset = sum(at * stride for at, stride in zip(index, output.stride(), strict=True))
        return self._device.last_store(output.data_ptr() + offset * output.element_size())

    def _build(self, call: Call) -> Instance:
        # A program may build many, and neither they nor the copies of their weights may fill the GPU.
        self.untouched.look_again()
        self.untouched.settle()
        instance = self._instances[call.instance] = self._models.build(call)
        self.matching = instance.matching if call.instance == 0 else self.matching
        self.has_modules |= isinstance(instance.model, torch.nn.Module)
        give_weights(instance.model, instance.matching, call.weights, in_place=False)
        move(instance.model, self._device.torch_device, torch_dtype(call.case.dtype))
        return instance

    def _instance(self, call: Call) -> Instance:
        return self._instances.get(call.instance) or self._build(call)

    def _free(self, name: str) -> dict[str, torch.UntypedStorage]:
        """Lets go of these arguments, and gives the memory of those that the kernel does not hold either."""
        if name not in self._slots:
            return {}
        self.untouched.look_again()
        self.untouched.settle()
        self._called_last, given = None, self._slots.pop(name).arguments
        storages = {key: value.untyped_storage() for key, value in given.items() if torch.is_tensor(value)}
        del given
        return {key: each for key, each in storages.items() if torch._C._storage_Use_Count(each._cdata) == 1}

    def _place(self, call: Call, freed: dict[str, torch.UntypedStorage]) -> dict[str, Any]:
        placed, replication, device = dict(call.arguments), self._job.replication, self._device.torch_device
        for name, sent in call.arguments.items():
            value = in_full(sent, device) if isinstance(sent, Repeated) and not self._job.is_sampled else sent
            if isinstance(value, Unsendable):
                placed[name] = self._models.argument(call.case, name)
            elif replication is not None and name in replication.axes:
                placed[name] = replicate(value, replication.axes[name], replication.size, device)
            elif isinstance(value, torch.Tensor):
                placed[name] = lay_out(value, call.layouts.get(name, CONTIGUOUS), device)
                placed[name] = moved_into(freed[name], placed[name]) if name in freed else placed[name]
                placed[name].requires_grad_(name in call.case.grads)
        return placed

    def _refill(self, slot: _Slot, source: _Slot) -> None:
        self.untouched.look_again()
        slot.call = source.call
        for name, value in source.arguments.items():
            if isinstance(value, torch.Tensor):
                write(slot.arguments[name], value)

    def _restore(self, slot: _Slot, place: int) -> None:
        state = self._job.states.get(place, {})
        for name, buffer in self._instance(slot.call).buffers(state).items():
            if buffer.numel() == state[name].numel():
                buffer.data.copy_(state[name].view(buffer.shape))

    def _call(self, slot: _Slot) -> Outputs:
        given, job = slot.arguments, self._job
        passed = {
            name: overwritable(value) if name in job.writable else value for name, value in given.items()
        }
        model = self._instance(slot.call).model
        with tracing():
            slot.result = slot.call.signature.call(model, passed)
        try:
            outputs = flatten(slot.result)
        except OddOutput as odd:
            raise Seen(Symptom(Kind.WRONG_OUTPUT, str(odd))) from None
        for label, output in outputs.items():
            # A Python number becomes a tensor with no axes on the CPU.
            if output.device.type != self._device.torch_device.type and (output.dim() or output.is_meta):
                raise Seen(Symptom(Kind.WRONG_OUTPUT, f"{label} is on the device {output.device}"))
        slot.aliases = aliases(outputs, given)
        buffers = buffer_outputs(self._instance(slot.call).buffers(job.buffers))
        in_place = job.results_in_place
        if not job.has_reference:
            sent = {name: slot.call.arguments[name] for name in in_place if given[name] is not None}
            in_place = frozenset(
                n for n, was in sent.items() if not torch.is_tensor(was) or has_changed(given[n], was)
            )
        return outputs | written_outputs(given, in_place) | buffers

    def _forward(self, slot: _Slot, *, no_grad: bool = False) -> None:
        case, instance, job = slot.call.case, self._instance(slot.call), self._job
        for weight in instance.trainable if case.grads else ():
            weight.requires_grad_(WEIGHTS in case.grads)
        replicated = job.replication.axes if job.replication else {}
        given, unwatched = slot.arguments | instance.parameters(), job.writable.union(replicated)
        self.untouched.remember({name: value for name, value in given.items() if name not in unwatched})
        randomness: AbstractContextManager[list[Any]]
        randomness = fixed_randomness(case.seed) if job.fix_randomness else nullcontext([])
        with torch.set_grad_enabled(bool(case.grads) and not no_grad), randomness as slot.draws:
            slot.returned, self._called_last = self._call(slot), slot
        # A copy of a huge output might not fit.
        slot.copies = slot.returned if replicated else _copies(slot.returned)
        for name in (name for name in slot.arguments if name in replicated and name not in job.writable):
            if not still_repeats(slot.arguments[name], slot.call.arguments[name], replicated[name]):
                raise Seen(Symptom(Kind.INPUT_MODIFIED, f"the call changed `{name}`"))

    def _backward(self, slot: _Slot, *, keep_graph: bool) -> None:
        if slot.call.case.grads and not self._job.has_reference:
            trained = {label: out for label, out in slot.returned.items() if out.requires_grad}
            drawn = {
                n: make_upstream(slot.call.case, n, tuple(out.shape), out.dtype) for n, out in trained.items()
            }
            slot.call = replace(slot.call, upstream=drawn)
        call, instance = slot.call, self._instance(slot.call)
        if not call.upstream or (upstream := self._place_upstream(slot)) is None:
            return
        leaves = {n: slot.arguments[n] for n in call.case.grads if slot.arguments.get(n) is not None}
        weights = instance.leaves() if WEIGHTS in call.case.grads else {}
        # Copying the upstream gradients to the device has waited for the slow work, so more has to follow.
        if self._is_on_side_stream:
            self._streams.enter_context(self._device.busy_side_stream())
        outputs = [slot.returned[label] for label in call.upstream]
        try:
            found = gradients(
                outputs,
                upstream,
                leaves | weights,
                keep_graph=keep_graph,
                optional=self._job.optional_gradients,
            )
        except RuntimeError as error:
            if self._called_last is slot or steps.SPOILED_BY_LATER_CALL not in str(error):
                raise
            buffers = {label: each for label, each in slot.copies.items() if is_buffer(label)}
            self._forward(slot)
            slot.copies |= buffers
            self._backward(slot, keep_graph=keep_graph)
            return
        for name in (name for name in leaves if gradient_label(name) not in found):
            self.notes[f"it gives no gradient for `{name}`; --gradients would ask for one"] = None
        # The kernel may keep a weight in another shape than the reference does.
        shapes = {gradient_label(name): instance.trained[name] for name in weights}
        found = {label: each.reshape(shapes.get(label, each.shape)) for label, each in found.items()}
        slot.returned, slot.copies = slot.returned | found, slot.copies | _copies(found)

    def _place_upstream(self, slot: _Slot) -> list[torch.Tensor] | None:
        """None where an output is missing or has the wrong shape, which the oracle reports."""
        layout, upstream = slot.call.case.layouts.get(UPSTREAM, CONTIGUOUS), {}
        for label, values in slot.call.upstream.items():
            output = slot.returned.get(label)
            if output is None or output.shape != values.shape:
                return None
            if not output.requires_grad:
                raise Seen(Symptom(Kind.GRADIENT, f"{label} carries no gradient, and the reference's does"))
            upstream[label] = lay_out(values.to(output.dtype), layout, self._device.torch_device)
        if UPSTREAM not in self._job.writable:
            self.untouched.remember({f"the upstream gradient of {k}": v for k, v in upstream.items()})
        return list(upstream.values())


def _copies(outputs: Outputs) -> Outputs:
    return {label: output.detach().clone() for label, output in outputs.items()}


def _require_unchanged(slot: _Slot) -> None:
    copies = computable(slot.copies)
    for label, output in computable(slot.returned).items():
        if not is_buffer(label) and not allclose(output, copies[label], rtol=0, atol=0, equal_nan=True):
            raise Seen(Symptom(Kind.MISMATCH, f"the second call overwrote {label} of the first"))


def _as_real(value: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(value.resolve_conj()) if value.is_complex() else value).double()


def _distance(first: list[Answer], other: list[Answer]) -> float:
    total = 0.0
    for before, again in zip(first, other, strict=True):
        for label, value in before.outputs.items():
            was, now = _as_real(value), _as_real(again.outputs[label])
            total += float((now - was).abs().nan_to_num(torch.inf)[differs(was, now)].sum())
    return total
