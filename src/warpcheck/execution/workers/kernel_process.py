"""One kernel worker as its searcher sees it, by itself or under compute-sanitizer's tools."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from warpcheck.execution.devices import sanitizer
from warpcheck.execution.job import Job, Reply
from warpcheck.execution.workers.child import Child, Limits, Stopped, Waiting
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.model.errors import BrokenKernel, DeviceBusy, WarpcheckError
from warpcheck.model.observation import Observation
from warpcheck.toolchain.request import BuildRequest

KERNEL_WORKER = "warpcheck.execution.workers.kernel_worker"
_LIMITS = Limits(seconds=30)
_TOOLS: tuple[sanitizer.Tool, ...] = ("racecheck", "memcheck")


class KernelProcess:
    """Starts to load the kernel at once, and is only waited for when it is needed."""

    def __init__(self, spawner: Spawner, setup: Setup, waiting: Waiting, wrapper: Sequence[str] = ()) -> None:
        self._child = Child(spawner.spawn(KERNEL_WORKER, wrapper))
        self._child.send(setup)
        self._file = setup.address.kernel_file or setup.address.file
        self._waiting = waiting
        self.on_build: Callable[[BuildRequest], None] = lambda _: None

    def await_loading(self, limits: Limits) -> None:
        """Raises `BrokenKernel` or `WarpcheckError` where the kernel cannot be loaded or built."""
        try:
            self.receive(limits)
        except Stopped as stopped:
            if stopped.cause == "killed":
                raise DeviceBusy(f"{self._file}: memory ran out while it was loaded: it {stopped}") from None
            raise BrokenKernel(f"{self._file}: loading it {stopped}") from None

    def send(self, job: Job) -> None:
        self._child.send(job)

    def receive(self, limits: Limits) -> Reply:
        while isinstance(message := self._child.receive(limits, self._waiting), BuildRequest):
            self.on_build(message)
        if isinstance(message, Exception):
            raise message
        return message

    def dismiss(self) -> None:
        self._child.dismiss()

    def wait_for_exit(self, seconds: float) -> None:
        self._child.wait_for_exit(seconds)

    def close(self) -> None:
        self._child.close()


class SanitizedRun:
    """Serves a single job, since a log is whole only once its process has ended.

    Each tool needs a new interpreter, which takes seconds to start, so make this well before it is needed.
    """

    def __init__(self, spawner: Spawner, setup: Setup, waiting: Waiting) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="warpcheck-")
        self._logs = {tool: Path(self._folder.name) / tool for tool in _TOOLS}
        self._workers = [
            KernelProcess(
                spawner, replace(setup, stock_allocator=True), waiting, sanitizer.command(tool, log)
            )
            for tool, log in self._logs.items()
        ]

    def run(self, job: Job) -> Reply:
        try:
            for worker in self._workers:
                worker.await_loading(_LIMITS)
                worker.send(job)
            replies = [worker.receive(_LIMITS) for worker in self._workers]
            for worker in self._workers:
                worker.dismiss()
            for worker in self._workers:
                worker.wait_for_exit(_LIMITS.seconds)
            faults = [fault for log in self._logs.values() for fault in sanitizer.read_faults(log)]
        except (BrokenKernel, Stopped, WarpcheckError) as error:
            return Reply(observation=Observation(unaffordable=f"under compute-sanitizer: {error}"))
        return replace(replies[0], observation=Observation(fault=faults[0])) if faults else replies[0]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._folder.cleanup()
