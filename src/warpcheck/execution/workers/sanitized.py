"""Runs one job under compute-sanitizer's tools, side by side."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from warpcheck.execution.devices import sanitizer
from warpcheck.execution.job import Job, Reply
from warpcheck.execution.workers.child import Limits, Stopped
from warpcheck.execution.workers.kernel_process import KernelProcess
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.model.observation import Observation

_LIMITS = Limits(seconds=30)
_TOOLS: tuple[sanitizer.Tool, ...] = ("racecheck", "memcheck")


class SanitizedRun:
    """Serves a single job, since a log is whole only once its process has ended.

    Each tool needs a new interpreter, which takes seconds to start, so make this well before it is needed.
    """

    def __init__(self, spawner: Spawner, setup: Setup, waiting: Callable[[bool], None]) -> None:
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
                worker.wait_for_exit(_LIMITS.seconds)
            faults = [fault for log in self._logs.values() for fault in sanitizer.read_faults(log)]
        except (BrokenKernel, Stopped, WarpcheckError) as error:
            return Reply(observation=Observation(unaffordable=f"under compute-sanitizer: {error}"))
        return replace(replies[0], observation=Observation(fault=faults[0])) if faults else replies[0]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._folder.cleanup()
