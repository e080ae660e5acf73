"""A real GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from warpcheck.emulator.blocks import instance_name
from warpcheck.execution.devices.cuda_driver import Driver, cuda_major
from warpcheck.execution.devices.cuda_launches import LaunchReport, watch_launches
from warpcheck.execution.devices.cuda_memory import GuardedMemory
from warpcheck.execution.devices.cuda_outcome import Signs, observe
from warpcheck.execution.devices.sanitizer import is_under_sanitizer
from warpcheck.execution.tracing.recorder import recorder
from warpcheck.model.errors import DeviceBusy, Unsupported
from warpcheck.model.observation import Conditions, Observation
from warpcheck.model.result import OUT_OF_MEMORY
from warpcheck.model.trace import Line, Point
from warpcheck.toolchain.intercept import build_extensions_with
from warpcheck.toolchain.nvcc import NvccToolchain

# Long enough for the host to reach the kernel's launch on a loaded machine.
SIDE_STREAM_DELAY_SECONDS = 0.02
_STREAMS_TO_TRY = 4
_WARM_BLOCKS = 8
_MOST_KEPT_BYTES = 2**30


class CudaDevice:
    """The first visible GPU. `stock_allocator` gives up guard pages and poison for torch's allocator."""

    name = "cuda"
    torch_device = torch.device("cuda", 0)

    def __init__(self, *, stock_allocator: bool = False) -> None:
        build_extensions_with(NvccToolchain())
        self.memory: GuardedMemory | None = None
        try:
            self._driver = Driver()
            # The sanitizer knows a tensor's exact bounds only if each is an allocation of its own.
            if not (stock_allocator or is_under_sanitizer()):
                self.memory = GuardedMemory()
                self.memory.serve_torch()
                _warm_up()
            torch.cuda.synchronize()
        except (OSError, RuntimeError, AssertionError) as error:
            raise DeviceBusy(f"the GPU cannot be opened: {error}") from None
        watched = None if is_under_sanitizer() else watch_launches(f"libcupti.so.{cuda_major()}")
        self._counts_launches = watched is not None
        self._report = watched or LaunchReport()
        self._skips_launches = False
        self._side_stream: torch.cuda.Stream | None = None

    def begin(self, conditions: Conditions) -> None:
        self._driver.take_last_error()
        self._report.clear()
        self._skips_launches = conditions.skip_launches
        if conditions.skip_launches:
            self._report.replacement = self._driver.empty_kernel
            is_replacing = self._driver.accepts_an_empty_grid()
            self._report.clear()
            self._report.replacement = self._driver.empty_kernel if is_replacing else None
        if self.memory:
            self.memory.begin(conditions.guard)

    def finish(self, error: BaseException | None) -> Observation:
        # Copy first: our own call of cudaGetLastError would count as the kernel checking for errors.
        report = LaunchReport.from_buffer_copy(self._report)
        self._report.replacement = None
        for signature in report.kernels.decode(errors="replace").splitlines():
            recorder.reach(recorder.register(Point("kernel", name=instance_name(signature))))
        last_error = self._driver.take_last_error()
        # An error that is still there after being cleared is sticky: the context cannot recover.
        sticky_error = self._driver.synchronize() and self._driver.synchronize()
        is_counted = self._counts_launches and (report.own_launches or not report.unattributed_launches)
        memory_failure = OUT_OF_MEMORY if report.out_of_memory else None
        signs = Signs(
            error=error,
            sticky_error=sticky_error,
            last_error=last_error,
            launch_error=report.launch_error,
            failed_launch=report.failed_launch.decode(errors="replace"),
            error_reached_torch=report.error_reached_torch,
            launches=report.own_launches if is_counted else None,
            ignored_stream=report.used_default_stream,
            memory_failure=(self.memory.failure() if self.memory else None) or memory_failure,
            overrun_size=self.memory.finish() if self.memory and not sticky_error else None,
        )
        seen = replace(observe(signs, self._driver.describe), has_own_streams=report.used_other_stream)
        if self._skips_launches and report.replaced_launches < report.own_launches:
            return replace(seen, unsupported="this kernel's launches cannot be left out here")
        return seen

    def spare_memory(self) -> bool:
        self._driver.shrink_stacks()
        if self.memory:
            self.memory.trim()
        else:
            torch.cuda.empty_cache()
        held = self.memory.held_bytes() if self.memory else torch.cuda.memory_reserved()
        return held <= _MOST_KEPT_BYTES and self._counts_launches and not self._report.allocated_memory

    def last_store(self, address: int) -> tuple[Line, ...]:
        return ()

    @contextmanager
    def busy_side_stream(self) -> Iterator[None]:
        # Reuse one stream, since cuBLAS keeps a workspace for every stream that it is used on.
        stream = self._side_stream = self._side_stream or self._stream_with_own_queue()
        self._driver.synchronize()
        self._driver.delay(stream, SIDE_STREAM_DELAY_SECONDS)
        self._report.watching_stream = True
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            self._report.watching_stream = False
            self._driver.synchronize()

    def _stream_with_own_queue(self) -> torch.cuda.Stream:
        """Find a stream that can be stalled alone. Some share a hardware queue with the default stream."""
        for _ in range(_STREAMS_TO_TRY):
            stream = torch.cuda.Stream()
            flag = torch.zeros(1, device=self.torch_device).add_(0)
            self._driver.synchronize()
            self._driver.delay(stream, SIDE_STREAM_DELAY_SECONDS)
            with torch.cuda.stream(stream):
                flag.add_(1)
            seen = flag.add(0)
            self._driver.synchronize()
            if not seen:
                return stream
        raise Unsupported("every side stream that was tried shares a hardware queue with the default stream")


def _warm_up() -> None:
    """Maps the memory and loads the code that any case needs, while a spare worker has nothing to do."""
    tensors = [torch.empty(1, dtype=torch.uint8, device=CudaDevice.torch_device) for _ in range(_WARM_BLOCKS)]
    torch.equal(torch.cat(tensors), torch.cat(tensors))
