from pathlib import Path

import pytest

from warpcheck.execution.devices.cuda_outcome import Signs, observe
from warpcheck.execution.job import Job, Reply
from warpcheck.execution.workers import pool
from warpcheck.execution.workers.setup import Setup
from warpcheck.model.address import Address
from warpcheck.model.case import Case
from warpcheck.model.errors import DeviceBusy
from warpcheck.model.program import Program

JOB = Job(program=Program(case=Case(dims={}, dtype="float32"), steps=()), calls={})


def pool_on_a_gpu_that_is_full(monkeypatch, times):
    attempts = iter(range(1000))

    class Process:
        def __init__(self, *_):
            self.send = self.close = lambda *_: None
            self.receive = lambda _: Reply(seconds=7)

        def await_loading(self, _):
            if next(attempts) < times:
                raise DeviceBusy("out of memory")

    monkeypatch.setattr(pool, "KernelProcess", Process)
    monkeypatch.setattr(pool, "_SECONDS_BETWEEN_RETRIES", 0)
    setup = Setup(address=Address(root=Path(), file=Path("op.py")), device="cuda", gpu=0)
    return pool.WorkerPool(None, setup, lambda _: None)


def test_a_gpu_that_is_full_for_a_moment_is_waited_for(monkeypatch):
    assert pool_on_a_gpu_that_is_full(monkeypatch, 3).run(JOB, 1).seconds == 7


def test_a_gpu_that_stays_full_is_an_error(monkeypatch):
    with pytest.raises(DeviceBusy):
        pool_on_a_gpu_that_is_full(monkeypatch, 1000).run(JOB, 1)


def test_a_spare_takes_over_from_a_retired_worker(monkeypatch):
    workers = pool_on_a_gpu_that_is_full(monkeypatch, 0)
    workers.run(JOB, 1)
    workers.prepare_spares()
    monkeypatch.setattr(pool, "KernelProcess", None)
    workers.retire()
    assert workers.run(JOB, 1) == Reply(seconds=7, worker=2)


def test_a_kernel_that_needs_torchs_allocator_runs_again_with_it(monkeypatch):
    class Process:
        def __init__(self, _, setup, __):
            self.send = self.close = self.await_loading = lambda *_: None
            error = RuntimeError("pluggable does not yet support checkPoolLiveAllocations. If you need it")
            seen = observe(Signs(error=None if setup.stock_allocator else error), str)
            self.receive = lambda _: Reply(observation=seen)

    workers = pool_on_a_gpu_that_is_full(monkeypatch, 0)
    monkeypatch.setattr(pool, "KernelProcess", Process)
    reply = workers.run(JOB, 1)
    assert reply.observation.unsupported is None
    assert "no guard pages" in reply.notes[0]
    assert workers.run(JOB, 1).worker == reply.worker
