"""A searcher's kernel workers: starts them, replaces dead ones, and words their deaths."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import psutil

from warpcheck.execution.job import Job, Reply
from warpcheck.execution.workers.child import GIB, Limits, Stopped, Waiting
from warpcheck.execution.workers.kernel_process import KernelProcess, SanitizedRun
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.model.errors import DeviceBusy
from warpcheck.model.observation import DeviceFault, Observation
from warpcheck.model.result import OUT_OF_MEMORY
from warpcheck.model.trace import Atlas
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.request import BuildRequest

IMPORT_LIMITS = Limits(seconds=30, memory=4 * GIB)
# A first call loads cuDNN, cuBLAS and the like.
_FIRST_CALL_SECONDS = 2
# A kernel that has cost CUDA contexts will cost more, so the next ones are opened ahead of need.
_LOSSES_FOR_A_SPARE, _MOST_SPARES = 3, 2
# Where the driver has only this search to serve, any replaced worker is reason enough.
_MOST_SPARES_ALONE = 4
# Another check's large case may have filled the GPU for a moment.
_OPENING_RETRIES, _SECONDS_BETWEEN_RETRIES = 10, 1.0
_WITHOUT_GUARDS = (
    "where it needs torch's own allocator, as torch.compile's CUDA graphs do, its memory has no guard "
    "pages and no poison"
)


class WorkerPool:
    def __init__(self, spawner: Spawner, setup: Setup, waiting: Waiting, idle_cores: int = 0) -> None:
        self._spawner, self.setup, self._waiting = spawner, setup, waiting
        self._idle_cores = idle_cores
        self._worker: KernelProcess | None = None
        self._spares: list[KernelProcess] = []
        self._sanitized: list[SanitizedRun] = []
        self._prepares = setup.device == "cuda"
        self._started = self._losses = 0
        self._has_answered = False
        self.memory = setup.memory or psutil.virtual_memory().total / 2
        """The bytes that a worker may take for one job."""
        self.atlas = Atlas()
        self.on_build: Callable[[BuildRequest], None] = lambda _: None

    @property
    def is_fresh(self) -> bool:
        """Whether the next job will be the first of its worker."""
        return self._worker is None

    def run(self, job: Job, seconds: float, meanwhile: Callable[[], None] = lambda: None) -> Reply:
        """Raises `BrokenKernel` or `WarpcheckError` where the kernel cannot be loaded or built.

        `meanwhile` may be called while the worker is at the job.
        """
        if job.program.worker == "sanitizer":
            with closing(self._sanitized.pop(0) if self._sanitized else self._new_sanitized()) as sanitized:
                return sanitized.run(job)
        try:
            seconds += _FIRST_CALL_SECONDS * self.is_fresh
            worker = self._worker or self._start()
            worker.send(job)
            meanwhile()
            reply = _reply(worker, Limits(seconds, self.memory))
        except BaseException:
            self.retire()
            raise
        if reply.observation.needs_stock_allocator and not self.setup.stock_allocator:
            return self._with_stock_allocator(job, seconds)
        self._has_answered |= bool(reply.answers)
        self.atlas.add(reply.atlas)
        if not reply.observation.healthy or (job.program.worker == "throwaway" and reply.error):
            self.retire()
            self._losses += 1
        elif reply.holds_memory:
            self.retire()
        # A probe may bring a stream of its own.
        if reply.observation.has_own_streams and not (job.program.case.probe or self.setup.has_own_streams):
            self.restart(replace(self.setup, has_own_streams=True))
        return replace(reply, worker=self._started)

    def _with_stock_allocator(self, job: Job, seconds: float) -> Reply:
        """A kernel that has done without it gets its guards back for the next job."""
        guarded, may_be_rare = self.setup, self._has_answered
        self.restart(replace(guarded, stock_allocator=True))
        try:
            reply = self.run(job, seconds)
        finally:
            if may_be_rare:
                self.restart(guarded)
        return replace(reply, notes=(*reply.notes, _WITHOUT_GUARDS))

    def detach(self) -> None:
        """For a fork of the searcher, which runs nothing, and must leave these workers as they are."""
        self._prepares = False

    def restart(self, setup: Setup) -> None:
        self.setup = setup
        self.close()

    def prepare_sanitizer(self, jobs: int) -> None:
        while self._prepares and len(self._sanitized) < jobs:
            self._sanitized.append(self._new_sanitized())

    def prepare_spares(self, count: int = 1) -> None:
        """On a GPU, where a worker is slow to start, have this many ready to take over."""
        while self._prepares and len(self._spares) < count:
            self._spares.append(KernelProcess(self._spawner, self.setup, self._waiting))

    def retire(self) -> None:
        """The next job gets a new worker."""
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def close(self) -> None:
        self.retire()
        for spare in self._spares:
            spare.close()
        for sanitized in self._sanitized:
            sanitized.close()
        self._spares, self._sanitized = [], []

    def _new_sanitized(self) -> SanitizedRun:
        return SanitizedRun(self._spawner, self.setup, self._waiting)

    def _start(self) -> KernelProcess:
        for _ in range(_OPENING_RETRIES):
            try:
                return self._start_once()
            except DeviceBusy:
                self.retire()
                time.sleep(_SECONDS_BETWEEN_RETRIES)
                self._waiting(None)
        return self._start_once()

    def _start_once(self) -> KernelProcess:
        worker = self._worker = (
            self._spares.pop(0) if self._spares else KernelProcess(self._spawner, self.setup, self._waiting)
        )
        worker.on_build = self.on_build
        self._started += 1
        alone = min(self._started - 1, self._idle_cores, _MOST_SPARES_ALONE)
        self.prepare_spares(max(min(self._losses // _LOSSES_FOR_A_SPARE, _MOST_SPARES), alone))
        worker.await_loading(IMPORT_LIMITS)
        return worker


def _reply(worker: KernelProcess, limits: Limits) -> Reply:
    try:
        return worker.receive(limits)
    except Stopped as stopped:
        if stopped.cause in ("memory", "killed"):
            return Reply(observation=Observation(unaffordable=OUT_OF_MEMORY, healthy=False))
        fault = DeviceFault(Kind.CRASH if stopped.cause == "ended" else Kind.HANG, f"the process {stopped}")
        return Reply(observation=Observation(fault=fault, healthy=False))
