"""Runs tasks on a Dask cluster. Each worker process is a `Machine`, and shares no files with us."""

import logging
import threading
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from typing import Any

from warpcheck.apps.sweep.machine import MOST_CHECKS_PER_GPU, Machine
from warpcheck.apps.sweep.task import Answer, Task, unchecked
from warpcheck.execution.devices import choose_device
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.vocabulary import DeviceChoice

GPU = "GPU"
_CONNECT_SECONDS = 30
_RETRIES = 2

_machine = cache(Machine)
_starting = threading.Lock()


def _run_on_worker(task: Task, jobs: int | None, checks_per_gpu: int | None) -> Answer:
    device, label = choose_device(task.settings.device)
    with _starting:
        machine = _machine(device, jobs, checks_per_gpu)
    return machine.run(replace(task, settings=replace(task.settings, device_label=label)))


class Cluster:
    def __init__(self, address: str, jobs: int | None, checks_per_gpu: int | None) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise WarpcheckError("--cluster needs Dask: pip install 'warpcheck[cluster]'") from None
        # Dask logs a traceback for each lost connection. We say it once, in words.
        for logger in ("distributed", "distributed.client"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WarpcheckError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._jobs, self._checks_per_gpu = address, jobs, checks_per_gpu
        self._under_way: set[Any] = set()

    def choose_device(self, choice: str) -> tuple[str, str]:
        """The workers' GPUs decide, not this machine's."""
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise WarpcheckError(f"the scheduler at {self._address} has no workers") from None
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        if choice != DeviceChoice.EMULATOR and any(worker["resources"].get(GPU) for worker in workers):
            return "cuda", "the cluster's GPUs"
        if choice == DeviceChoice.CUDA:
            raise WarpcheckError(f"no worker at {self._address} was started with `--resources {GPU}=N`")
        return "emulator", "emulator"

    @property
    def capacity(self) -> int:
        """Asked each time, since workers come and go."""
        if self._client.status != "running":
            raise self._lost()
        return 2 * max(1, sum(self._client.nthreads().values()))

    def submit(self, task: Task) -> Future[Answer]:
        # A worker takes twice as many tasks as it checks at once, so that half can build. Dask adds the
        # shares up in floating point, where only a power of two is exact.
        share = 0.5 ** (2 * (self._checks_per_gpu or MOST_CHECKS_PER_GPU) - 1).bit_length()
        remote = self._client.submit(
            _run_on_worker,
            task,
            self._jobs,
            self._checks_per_gpu,
            pure=False,
            retries=_RETRIES,
            resources={GPU: share} if task.settings.device == "cuda" else None,
        )
        self._under_way.add(remote)
        answer: Future[Answer] = Future()
        remote.add_done_callback(lambda _: self._deliver(task, remote, answer))
        return answer

    def close(self) -> None:
        self._client.close()

    def _deliver(self, task: Task, remote: Any, answer: Future[Answer]) -> None:
        from distributed import KilledWorker

        try:
            answer.set_result(remote.result())
        except KilledWorker:
            problem = "every worker that took this kernel died; it may use up a machine's memory"
            answer.set_result(unchecked(task.name, task.settings, problem))
        except BaseException as error:
            failed = WarpcheckError(f"the workers could not run {task.name}: {error}")
            answer.set_exception(failed if remote.status == "error" else self._lost())
        finally:
            self._under_way.discard(remote)
            remote.release()

    def _lost(self) -> WarpcheckError:
        return WarpcheckError(
            f"the scheduler at {self._address} has gone. The same command resumes the sweep."
        )
