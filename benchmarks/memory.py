"""Samples the memory of families of processes, on the host and on the GPU."""

import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from warpcheck.execution.workers.child import GIB

_SECONDS_BETWEEN_SAMPLES = 0.5


@dataclass(frozen=True)
class Sample:
    """In GiB. A family is a process with all its descendants, whose shared pages count once for each."""

    time: float
    host: dict[int, float]
    """By the pid of each family's head."""
    gpu: dict[int, float]
    """The same, or zeros where the driver does not name processes, as in some containers."""
    whole_gpu: float


def _ask_driver(query: str) -> list[list[int]]:
    if shutil.which("nvidia-smi") is None:
        return []
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    rows = (
        line.split(", ")
        for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    )
    return [list(map(int, row)) for row in rows if all(map(str.isdigit, row))]


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def _sample(heads: list[psutil.Process]) -> Sample:
    on_gpu = dict(_ask_driver("--query-compute-apps=pid,used_memory"))
    hosts, gpus = {}, {}
    for head in heads:
        with suppress(psutil.Error):
            family = [head, *head.children(recursive=True)]
            hosts[head.pid] = sum(map(_resident, family)) / GIB
            gpus[head.pid] = sum(on_gpu.get(process.pid, 0) for process in family) / 1024
    whole = sum(mib for (mib,) in _ask_driver("--query-gpu=memory.used"))
    return Sample(time.time(), hosts, gpus, whole / 1024)


@contextmanager
def sampling(heads: Callable[[], list[psutil.Process]]) -> Iterator[list[Sample]]:
    samples: list[Sample] = []
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(_SECONDS_BETWEEN_SAMPLES):
            samples.append(_sample(heads()))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def peaks(samples: list[Sample]) -> str:
    host = max((size for each in samples for size in each.host.values()), default=0)
    gpu = max((size for each in samples for size in each.gpu.values()), default=0)
    whole = max(each.whole_gpu for each in samples)
    on_gpu = f", {gpu:.2f} GiB on the GPU" * bool(gpu) + f"; {whole:.2f} GiB on the whole GPU" * bool(whole)
    return f"{host:.2f} GiB on the host{on_gpu}"
