"""The device for machines with no GPU: CUDA source runs on the CPU, under the emulator's checks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils import cpp_extension

from warpcheck.emulator.binding import Runtime
from warpcheck.emulator.compiler import PACKAGE, find_compiler
from warpcheck.emulator.toolchain import EmulatorToolchain
from warpcheck.execution.devices.pretend_cuda import pretend_cuda
from warpcheck.model.errors import Unsupported
from warpcheck.model.observation import Conditions, DeviceFault, Observation
from warpcheck.model.tally import OUT_OF_MEMORY
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.request import Toolchain

# About one second of emulation.
STEPS_PER_EFFORT = 250_000_000

_NOT_ON_THE_CPU = re.compile(r"Could not run '(aten::[\w.]+)' with arguments from the 'CPU' backend")


class EmulatorDevice:
    name = "emulator"
    torch_device = torch.device("cpu")

    def __init__(self) -> None:
        compiler = find_compiler()
        self.toolchain: Toolchain = EmulatorToolchain(compiler)
        self._runtime = Runtime(compiler.runtime())
        pretend_cuda(on_stream=self._runtime.set_stream, on_wait=self._runtime.wait)
        # Some files build their kernel only where torch has found a toolkit.
        cpp_extension.CUDA_HOME = cpp_extension.CUDA_HOME or str(PACKAGE)

    def begin(self, conditions: Conditions) -> None:
        self._runtime.begin(
            schedule=conditions.schedule,
            find_races=conditions.find_races,
            steps=STEPS_PER_EFFORT * conditions.effort,
        )

    def finish(self, error: BaseException | None) -> Observation:
        outcome = self._runtime.finish(raised=error is not None)
        fault = unaffordable = unsupported = None
        if outcome.stopped_by == "unaffordable":
            unaffordable = outcome.message
        elif outcome.stopped_by == "unsupported":
            unsupported = " at ".join([outcome.message, *outcome.lines])
        elif outcome.stopped_by is not None:
            fault = DeviceFault(Kind(outcome.stopped_by), outcome.message, outcome.lines)
        elif isinstance(error, Unsupported):
            unsupported = str(error)
        elif missing := _NOT_ON_THE_CPU.search(str(error)):
            unsupported = f"the operator {missing[1]}, which torch has only for CUDA"
        elif isinstance(error, MemoryError):
            unaffordable = OUT_OF_MEMORY
        return Observation(
            launches=outcome.launches,
            fault=fault,
            unaffordable=unaffordable,
            unsupported=unsupported,
            ignored_stream=outcome.ignored_stream,
        )

    @contextmanager
    def busy_side_stream(self) -> Iterator[None]:
        self._runtime.set_side_stream_busy(True)
        try:
            with torch.cuda.stream(torch.cuda.Stream()):
                yield
        finally:
            self._runtime.set_side_stream_busy(False)
