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


@pytest.mark.parametrize("calls_without", [0, 1])
def test_a_kernel_that_needs_torchs_allocator_runs_again_with_it(monkeypatch, calls_without):
    needs = iter([*[False] * calls_without, True, True])

    class Process:
        def __init__(self, _, setup, __):
            self.send = self.close = self.await_loading = lambda *_: None
            self.is_guarded = not setup.stock_allocator

        def receive(self, _):
            if next(needs) and self.is_guarded:
                error = RuntimeError("pluggable does not yet support checkPoolLiveAllocations. If you")
                return Reply(observation=observe(Signs(error=error), str))
            return Reply(answers=("an answer",))

    workers = pool_on_a_gpu_that_is_full(monkeypatch, 0)
    monkeypatch.setattr(pool, "KernelProcess", Process)
    *_, reply = (workers.run(JOB, 1) for _ in range(calls_without + 1))
    assert reply.answers
    assert "no guard pages" in reply.notes[0]
    assert workers.setup.stock_allocator == (calls_without == 0)
