"""The device for machines with no GPU: CUDA source runs on the CPU, under the emulator's checks."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch.utils import cpp_extension

from warpcheck.emulator.binding import Runtime
from warpcheck.emulator.compiler import PACKAGE, Compiler
from warpcheck.emulator.knowledge import Knowledge
from warpcheck.emulator.toolchain import EmulatorToolchain
from warpcheck.execution.devices import pretend_streams
from warpcheck.execution.devices.pretend_cuda import pretend_cuda
from warpcheck.execution.devices.pretend_graphs import pretend_graphs
from warpcheck.execution.devices.pretend_operators import serve_cuda_operators
from warpcheck.execution.devices.sampled_operators import sampled_operators
from warpcheck.execution.devices.triton_record import record
from warpcheck.execution.tracing.compiled import CompiledCode
from warpcheck.model.errors import Unsupported
from warpcheck.model.observation import Conditions, Observation
from warpcheck.model.result import OUT_OF_MEMORY
from warpcheck.model.trace import Line
from warpcheck.oracle.exhaustion import is_out_of_memory
from warpcheck.toolchain.intercept import build_extensions_with
from warpcheck.toolchain.library import CudaLibrary

_NOT_ON_THE_CPU = re.compile(r"Could not run '(aten::[\w.]+)' with arguments from the 'CPU' backend")


def _check_each_call(knowledge: Knowledge) -> None:
    """A torch extension throws when its case is over. A plain library cannot, so this raises for it."""
    call = CudaLibrary.call

    def checked(library: CudaLibrary, name: str, *args: Any) -> None:
        call(library, name, *args)
        knowledge.require_going_on()

    CudaLibrary.call = checked  # type: ignore[method-assign, assignment]


class EmulatorDevice:
    name = "emulator"
    torch_device = torch.device("cpu")

    def __init__(self) -> None:
        compiler = Compiler()
        self._runtime = Runtime(compiler.runtime())
        self.knowledge = self._runtime.knowledge
        self._compiled = CompiledCode(self._runtime.recording)
        pretend_cuda()
        pretend_streams.stream_listeners.append(self._runtime.set_stream)
        pretend_streams.wait_listeners.append(self._runtime.wait)
        self._side_stream = torch.cuda.Stream()
        pretend_graphs()
        serve_cuda_operators()
        _check_each_call(self.knowledge)
        build_extensions_with(EmulatorToolchain(compiler))
        # Some files build their kernel only where torch has found a toolkit.
        cpp_extension.CUDA_HOME = cpp_extension.CUDA_HOME or str(PACKAGE)

    def begin(self, conditions: Conditions) -> None:
        record.begin(conditions)
        self._runtime.begin(conditions)

    def finish(self, error: BaseException | None) -> Observation:
        seen = self._runtime.finish(raised=error is not None)
        if not (seen.fault or seen.unaffordable or seen.unsupported):
            if isinstance(error, Unsupported):
                seen = replace(seen, unsupported=str(error))
            elif missing := _NOT_ON_THE_CPU.search(str(error)):
                seen = replace(seen, unsupported=f"the operator {missing[1]}, which torch has only for CUDA")
            elif is_out_of_memory(error):
                seen = replace(seen, unaffordable=OUT_OF_MEMORY)
        self._compiled.collect()
        return record.added_to(seen)

    def spare_memory(self) -> bool:
        return True

    def last_store(self, address: int) -> tuple[Line, ...]:
        return self._runtime.recording.last_store(address) or record.last_store(address)

    @contextmanager
    def sampling(self, constants: Sequence[torch.Tensor], most_launches: int | None = None) -> Iterator[None]:
        """Leaves out the work that would cost too much, and keeps track of what that leaves unknown.

        `constants` are the tensors that the kernel has no business writing to.
        """
        self.knowledge.start(constants, most_launches)
        record.knowledge = self.knowledge
        with sampled_operators(self.knowledge):
            yield

    @contextmanager
    def busy_side_stream(self) -> Iterator[None]:
        self._runtime.set_side_stream_busy(True)
        try:
            with torch.cuda.stream(self._side_stream):
                yield
        finally:
            self._runtime.set_side_stream_busy(False)
