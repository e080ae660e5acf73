"""The searcher's side of its kernel workers: starts them, replaces dead ones, and words their deaths."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import psutil

from warpcheck.core.errors import BrokenKernel, Unsupported, WarpcheckError
from warpcheck.core.observation import DeviceFault, Observation
from warpcheck.core.vocabulary import Kind
from warpcheck.devices import sanitizer
from warpcheck.probes.base import WorkerKind
from warpcheck.probes.job import Job, Reply
from warpcheck.workers.child import GIB, Child, Limits, Stopped
from warpcheck.workers.setup import Setup
from warpcheck.workers.spawning import Spawner

KERNEL_WORKER = "warpcheck.workers.kernel_worker"
IMPORT_LIMITS = Limits(seconds=30, memory=4 * GIB)
# A first call loads cuDNN, cuBLAS and the like.
_FIRST_CALL_SECONDS = 2
_SANITIZER_LIMITS = Limits(seconds=60)
_TOOLS: tuple[sanitizer.Tool, ...] = ("racecheck", "memcheck")


class WorkerPool:
    def __init__(self, spawner: Spawner, setup: Setup, waiting: Callable[[bool], None]) -> None:
        self._spawner = spawner
        self._setup = setup
        self._waiting = waiting
        self._worker: Child | None = None
        self._memory = setup.memory or psutil.virtual_memory().total / 2

    @property
    def is_fresh(self) -> bool:
        """Whether the next job will be the first of its worker."""
        return self._worker is None

    def run(self, job: Job, kind: WorkerKind, seconds: float) -> Reply:
        """Raises `BrokenKernel` or `WarpcheckError` where the kernel cannot be loaded or built."""
        if kind == "sanitizer":
            return self._run_sanitized(job)
        try:
            if self._worker is None:
                self._worker = self._spawn(stock_allocator=False)
                self._await_loading(self._worker, IMPORT_LIMITS)
                seconds += _FIRST_CALL_SECONDS
            self._worker.send(job)
            reply = self._reply(self._worker, Limits(seconds, self._memory))
        except BaseException:
            self.close()
            raise
        if not reply.observation.healthy or (kind == "throwaway" and reply.error):
            self.close()
        return reply

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def _spawn(self, stock_allocator: bool, wrapper: Sequence[str] = ()) -> Child:
        child = Child(self._spawner.spawn(KERNEL_WORKER, wrapper))
        child.send(replace(self._setup, stock_allocator=stock_allocator))
        return child

    def _receive(self, child: Child, limits: Limits) -> Reply:
        message = child.receive(limits, self._waiting)
        if isinstance(message, Exception):
            raise message
        return message

    def _await_loading(self, child: Child, limits: Limits) -> None:
        try:
            self._receive(child, limits)
        except Stopped as stopped:
            address = self._setup.address
            raise BrokenKernel(f"{address.kernel_file or address.file}: loading it {stopped}") from None

    def _reply(self, child: Child, limits: Limits) -> Reply:
        try:
            return self._receive(child, limits)
        except Stopped as stopped:
            if stopped.cause == "memory":
                return Reply(observation=Observation(unaffordable="out of memory", healthy=False))
            kind = Kind.CRASH if stopped.cause == "ended" else Kind.HANG
            fault = DeviceFault(kind, f"the process {stopped}")
            return Reply(observation=Observation(fault=fault, healthy=False))

    def _run_sanitized(self, job: Job) -> Reply:
        """The tools run side by side, each in a new process, since a log is whole only once that ends."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warpcheck-")))
            try:
                children = {
                    tool: stack.enter_context(
                        closing(self._spawn(True, sanitizer.command(tool, folder / tool)))
                    )
                    for tool in _TOOLS
                }
                for child in children.values():
                    self._await_loading(child, _SANITIZER_LIMITS)
                    child.send(job)
                replies = [self._receive(child, _SANITIZER_LIMITS) for child in children.values()]
                for child in children.values():
                    child.wait_for_exit(_SANITIZER_LIMITS.seconds)
                faults = [fault for tool in _TOOLS for fault in sanitizer.read_faults(folder / tool)]
            except (BrokenKernel, Stopped, Unsupported, WarpcheckError) as error:
                reason = error if isinstance(error, WarpcheckError) else f"under compute-sanitizer, {error}"
                return Reply(observation=Observation(unaffordable=str(reason)))
        return replace(replies[0], observation=Observation(fault=faults[0])) if faults else replies[0]
