"""Shares a machine's memory among the large cases of all its checks. Each holds seats while it runs."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack

import psutil
from filelock import FileLock, Timeout

from warpcheck.execution.devices import gpu_memories
from warpcheck.store.files import lock_path

SEATS = 16
# The rest is for the small cases, which take no seat.
_SEATED_SHARE = 0.75
# For each input element: both sides' copies, and the reference's in float64.
_GPU_BYTES, _HOST_BYTES = 20, 12
_SECONDS_BETWEEN_TRIES = 0.05


def share_of_memory(elements: int) -> float:
    """What a case with so many input elements needs of the GPU's or the host's, whichever is more."""
    return elements * max(_GPU_BYTES / min(gpu_memories()), _HOST_BYTES / psutil.virtual_memory().total)


def seats_for(elements: int) -> int:
    return min(math.ceil(SEATS * share_of_memory(elements) / _SEATED_SHARE), SEATS)


def take_seats(count: int, waiting: Callable[[], None] = lambda: None) -> ExitStack:
    """They are held until the result is closed. `waiting` may raise, to give up."""
    seats = [FileLock(lock_path(f"seat-{number}")) for number in range(SEATS)]
    with ExitStack() as held, ExitStack() as queue:
        # Only one process at a time collects seats, so two never wait for each other's.
        if count:
            _take_one([FileLock(lock_path("seat-queue"))], queue, waiting)
        for _ in range(count):
            _take_one([seat for seat in seats if not seat.is_locked], held, waiting)
        return held.pop_all()


def _take_one(locks: list[FileLock], held: ExitStack, waiting: Callable[[], None]) -> None:
    while True:
        for lock in locks:
            try:
                held.enter_context(lock.acquire(blocking=False))
            except Timeout:
                continue
            return
        waiting()
        time.sleep(_SECONDS_BETWEEN_TRIES)
