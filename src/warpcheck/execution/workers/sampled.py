"""Carries out a plain call that is too large for the emulator to run whole, and finds what it determined."""

import math
from dataclasses import replace
from typing import Any

import torch

from warpcheck.execution.devices.base import Device
from warpcheck.execution.devices.emulator import EmulatorDevice
from warpcheck.execution.job import Answer, Job, Repeated, Replication, Seen
from warpcheck.execution.workers.interpreter import Interpreter, _Slot
from warpcheck.execution.workers.models import Models
from warpcheck.execution.workers.replicas import folded, require_size
from warpcheck.inputs.tensors import Call
from warpcheck.model.trial import Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.outputs import Outputs

_SAME_WIDTH = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_ELEMENTS_AT_A_TIME = 2**24
# An output that is known whole but larger than this takes seconds to read, so it is not judged.
_MOST_READ = 2**29


class SampledInterpreter(Interpreter):
    def __init__(self, device: Device, models: Models, job: Job) -> None:
        # Its arguments arrive as `Repeated`, or in full.
        super().__init__(device, models, replace(job, replication=None))
        assert isinstance(device, EmulatorDevice)
        self._emulator, self._knowledge, self._replication = device, device.knowledge, job.replication

    def run(self) -> list[Answer]:
        """With a replication, the least and the greatest known value of each element of the pattern."""
        (answer,) = self._run_steps()
        for label, output in answer.outputs.items():
            self._require_written(label, output)
        if self._replication is None:
            return []
        least, greatest, known = Outputs(), Outputs(), Outputs()
        for label, output in answer.outputs.items():
            least[label], greatest[label], known[label] = self._folded(label, output, self._replication)
        return [replace(answer, outputs=ends, known=known) for ends in (least, greatest)]

    def _place(self, call: Call, freed: dict[str, torch.UntypedStorage]) -> dict[str, Any]:
        placed = super()._place(call, freed)
        for name, value in placed.items():
            if isinstance(value, Repeated):
                placed[name] = self._in_full(value)
        return placed

    def _in_full(self, repeated: Repeated) -> torch.Tensor:
        whole = torch.empty(repeated.shape, dtype=repeated.pattern.dtype)
        if math.prod(repeated.shape[: repeated.axis]) == 1:
            self._knowledge.fill(whole, repeated.pattern.contiguous())
            return whole
        for part in whole.split(repeated.pattern.shape[repeated.axis], repeated.axis):
            part.copy_(repeated.pattern.narrow(repeated.axis, 0, part.shape[repeated.axis]))
        return whole

    def _forward(self, slot: _Slot, *, no_grad: bool = False) -> None:
        given = slot.arguments | self._instance(slot.call).parameters()
        constants = [
            each for name, each in given.items() if torch.is_tensor(each) and name not in self._job.writable
        ]
        with torch.no_grad(), self._emulator.sampling(constants):
            slot.copies = self._call(slot)

    def _require_written(self, label: str, output: torch.Tensor) -> None:
        """Only floats, since an integer's poison is -1, which may be meant."""
        if not output.is_floating_point() or not output.dim() or not output.numel():
            return
        bits, most = (
            output.detach().view(_SAME_WIDTH[output.itemsize]),
            self._knowledge.most_written(output),
        )
        if self._knowledge.is_whole(output):
            has_poison = output.numel() <= _MOST_READ and _has_more_poison(bits, 0)
        else:
            # Each element of an expanded output would count many times.
            is_short = most < output.numel() and 0 not in output.stride()
            if is_short and _has_more_poison(bits, most):
                message = f"{label} holds poison: its launches have too few blocks to write all of it"
                raise Seen(Symptom(Kind.UNINITIALIZED, message))
            has_poison = bool((bits[self._knowledge.known(output)] == -1).any())
        if has_poison:
            message = f"{label} holds poison: it was never written, or was computed from unwritten memory"
            raise Seen(Symptom(Kind.UNINITIALIZED, message))

    def _folded(self, label: str, output: torch.Tensor, replication: Replication) -> tuple[torch.Tensor, ...]:
        if label not in replication.axes:
            return output.new_empty(0), output.new_empty(0), torch.ones(0, dtype=torch.bool)
        require_size(label, output, replication)
        axis, is_whole = replication.axes[label], self._knowledge.is_whole(output)
        ends = output.new_zeros(output.narrow(axis, 0, replication.pattern).shape)
        known = torch.zeros(ends.shape, dtype=torch.bool)
        if is_whole and output.numel() <= _MOST_READ:
            return *(each[label] for each in folded({label: output}, replication)), ~known
        if is_whole:
            return ends, ends, known
        indices = self._knowledge.known(output)
        values = output[indices]
        places = sum(
            (
                index % size * stride
                for index, size, stride in zip(indices, ends.shape, ends.stride(), strict=True)
            ),
            torch.zeros_like(indices[0]),
        )
        known.view(-1)[places] = True
        least, greatest = (
            ends.flatten().scatter_reduce(0, places, values, which, include_self=False).view(ends.shape)
            for which in ("amin", "amax")
        )
        return least, greatest, known


def _has_more_poison(bits: torch.Tensor, allowed: float) -> bool:
    """From the end, where a grid that is too small leaves it."""
    axis, count = max(range(bits.dim()), key=lambda axis: bits.stride(axis) * (bits.shape[axis] > 1)), 0
    for part in reversed(bits.split(max(_ELEMENTS_AT_A_TIME * bits.shape[axis] // bits.numel(), 1), axis)):
        if (count := count + int((part == -1).count_nonzero())) > allowed:
            return True
    return False
