"""Carries out a probe's steps on the device."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from warpcheck.execution.devices.base import Device
from warpcheck.execution.job import Job, Unsendable
from warpcheck.execution.probes.base import Model, Placed, Seen
from warpcheck.execution.workers.models import Instance, Models, give_weights
from warpcheck.execution.workers.replicas import replicate, still_repeats
from warpcheck.execution.workers.untouched import Untouched
from warpcheck.inputs.call import Call
from warpcheck.inputs.layouts import CONTIGUOUS, lay_out, write
from warpcheck.inputs.matching import Matching
from warpcheck.inputs.modules import move
from warpcheck.inputs.randomness import fixed_randomness
from warpcheck.inputs.tensors import torch_dtype
from warpcheck.model.case import UPSTREAM, WEIGHTS
from warpcheck.model.outcome import Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.in_place import overwritable, written_outputs
from warpcheck.oracle.outputs import OddOutput, Outputs, flatten, gradient_label, gradients


class DeviceBench:
    """Implements `probes.base.Bench` for one job."""

    def __init__(self, device: Device, models: Models, job: Job) -> None:
        self.call = job.call
        self.earlier = job.earlier or job.call
        self.matching = Matching()
        self.untouched = Untouched()
        self.draws: list[Any] = []
        self._device = device
        self._models = models
        self._job = job
        self._instances: dict[int, Instance] = {}
        self._returned: Outputs = {}

    def model(self, call: Call) -> Model:
        # A probe may build many, and neither they nor the copies of their weights may fill the GPU.
        self._instances = dict(list(self._instances.items())[-1:])
        self.untouched.settle()
        instance = self._models.build(call)
        model, self.matching = instance.model, instance.matching
        self._instances[id(model)] = instance
        self.set_weights(model, call, in_place=False)
        return move(model, self._device.torch_device, torch_dtype(call.case.dtype))

    def set_weights(self, model: Model, call: Call, *, in_place: bool) -> None:
        give_weights(model, self._instances[id(model)].matching, call.weights, in_place=in_place)

    def place(self, call: Call) -> Placed:
        placed, replication, device = dict(call.arguments), self._job.replication, self._device.torch_device
        for name, value in call.arguments.items():
            if isinstance(value, Unsendable):
                placed[name] = self._models.argument(call.case, name)
            elif replication is not None and name in replication.axes:
                placed[name] = replicate(value, replication.axes[name], replication.size, device)
            elif isinstance(value, torch.Tensor):
                placed[name] = lay_out(value, call.layouts.get(name, CONTIGUOUS), device)
                placed[name].requires_grad_(name in call.case.grads)
        return placed

    def refill(self, placed: Placed, values: Placed) -> None:
        for name, value in values.items():
            if isinstance(value, torch.Tensor):
                write(placed[name], value)

    def forward(self, model: Model, placed: Placed) -> Outputs:
        arguments = [
            overwritable(value) if name in self._job.writable else value for name, value in placed.items()
        ]
        try:
            return flatten(model(*arguments)) | written_outputs(placed, self.call.written)
        except OddOutput as odd:
            raise Seen(Symptom(Kind.WRONG_OUTPUT, str(odd))) from None

    def run(
        self,
        model: Model,
        placed: Placed,
        call: Call,
        *,
        backward_passes: int = 1,
        before_backward: Callable[[], object] = lambda: None,
    ) -> Outputs:
        instance = self._instances[id(model)]
        for weight in instance.trainable if call.case.grads else ():
            weight.requires_grad_(WEIGHTS in call.case.grads)
        replicated = self._job.replication.axes if self._job.replication else {}
        given, unwatched = placed | instance.parameters(), self._job.writable.union(replicated)
        self.untouched.remember({name: value for name, value in given.items() if name not in unwatched})
        randomness: AbstractContextManager[list[Any]]
        randomness = fixed_randomness(call.case.seed) if self._job.fix_randomness else nullcontext([])
        with torch.set_grad_enabled(bool(call.case.grads)), randomness as self.draws:
            self._returned = self.forward(model, placed)
        self._check_device(self._returned)
        if replicated:
            self.untouched.look_again()
            for name in (name for name in placed if name in replicated and name not in self._job.writable):
                if not still_repeats(placed[name], call.arguments[name], replicated[name]):
                    raise Seen(Symptom(Kind.INPUT_MODIFIED, f"the call changed `{name}`"))
            return self._returned
        # Copied now, on the current stream, as the caller's next operation would read them.
        outputs = {label: output.detach().clone() for label, output in self._returned.items()}
        if call.upstream:
            leaves = {name: placed[name] for name in call.case.grads if placed.get(name) is not None}
            weights = instance.leaves() if WEIGHTS in call.case.grads else {}
            found: Outputs = {}
            for passes_left in reversed(range(backward_passes)):
                found = self._backward(call, leaves | weights, before_backward, keep_graph=passes_left > 0)
            # The kernel may keep a weight in another shape than the reference does.
            shapes = {gradient_label(name): instance.trained[name] for name in weights}
            for label, gradient in found.items():
                self._returned[label] = gradient.reshape(shapes.get(label, gradient.shape))
                outputs[label] = self._returned[label].detach().clone()
        self.untouched.look_again()
        return outputs

    def returned(self) -> Outputs:
        return self._returned

    def busy_side_stream(self) -> AbstractContextManager[None]:
        return self._device.busy_side_stream()

    def _check_device(self, outputs: Outputs) -> None:
        for label, output in outputs.items():
            # A Python number becomes a tensor with no axes on the CPU.
            if output.device.type != self._device.torch_device.type and (output.dim() or output.is_meta):
                raise Seen(Symptom(Kind.WRONG_OUTPUT, f"{label} is on the device {output.device}"))

    def _backward(
        self, call: Call, leaves: dict[str, torch.Tensor], before: Callable[[], object], *, keep_graph: bool
    ) -> Outputs:
        layout = call.case.layouts.get(UPSTREAM, CONTIGUOUS)
        upstream = {}
        for label, values in call.upstream.items():
            output = self._returned.get(label)
            if output is None or output.shape != values.shape:
                return {}
            if not output.requires_grad:
                raise Seen(Symptom(Kind.GRADIENT, f"{label} carries no gradient, and the reference's does"))
            upstream[label] = lay_out(values.to(output.dtype), layout, self._device.torch_device)
        if UPSTREAM not in self._job.writable:
            self.untouched.remember({f"the upstream gradient of {k}": v for k, v in upstream.items()})
        outputs = [self._returned[label] for label in upstream]
        before()
        return gradients(outputs, list(upstream.values()), leaves, keep_graph=keep_graph)
