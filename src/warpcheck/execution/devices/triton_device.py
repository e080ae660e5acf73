"""Adds what Triton's interpreter did during a case to what the emulator saw."""

import math
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NoReturn

from warpcheck.execution.devices.base import Device
from warpcheck.model.errors import Unsupported
from warpcheck.model.observation import Conditions, DeviceFault, Observation

# A step is one program, load or store. This many take about a second.
STEPS_AT_EFFORT_ONE = 1000


class Record:
    def __init__(self) -> None:
        self.reset(math.inf)

    def reset(self, steps: float, *, reverses: bool = False) -> None:
        self.steps_left = steps
        self.reverses = reverses
        self.launches = 0
        self.fault: DeviceFault | None = None
        self.unaffordable: str | None = None
        self.unsupported: str | None = None


record = Record()


def refuse(reason: str) -> NoReturn:
    """Report a limit of the interpreter. It is recorded too, in case the kernel's file catches it."""
    record.unsupported = record.unsupported or reason
    raise Unsupported(reason) from None


class WithInterpretedTriton:
    def __init__(self, emulator: Device) -> None:
        self._emulator = emulator
        self.name = emulator.name
        self.torch_device = emulator.torch_device
        self.toolchain = emulator.toolchain
        self._wants_races = False

    def begin(self, conditions: Conditions) -> None:
        record.reset(STEPS_AT_EFFORT_ONE * conditions.effort, reverses=conditions.schedule != "forward")
        self._wants_races = conditions.find_races
        self._emulator.begin(conditions)

    def finish(self, error: BaseException | None) -> Observation:
        seen = self._emulator.finish(error)
        if self._wants_races and record.launches and not (seen.launches or seen.fault or record.fault):
            record.unsupported = record.unsupported or "Triton's interpreter has no threads to track"
        return replace(
            seen,
            launches=(seen.launches or 0) + record.launches if record.launches else seen.launches,
            fault=seen.fault or record.fault,
            unaffordable=seen.unaffordable or record.unaffordable,
            unsupported=seen.unsupported or record.unsupported,
        )

    def busy_side_stream(self) -> AbstractContextManager[None]:
        return self._emulator.busy_side_stream()
