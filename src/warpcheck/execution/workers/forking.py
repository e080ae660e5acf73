"""Forks a process that works on a copy of its parent's memory, and can touch nothing else of the parent's."""

import os
import signal
import warnings
from typing import BinaryIO, NamedTuple


class Fork(NamedTuple):
    pid: int
    """0 in the child."""
    pipe: BinaryIO
    """The child writes to it, and the parent reads."""

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.pipe.close()
        os.waitpid(self.pid, 0)


def fork() -> Fork:
    """The child must end with `os._exit`. Raises `OSError` where the system has no room for it."""
    reading, writing = os.pipe()
    try:
        # Python warns of other threads, whose locks the child has no use for.
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
    except OSError:
        os.close(reading)
        os.close(writing)
        raise
    if pid:
        os.close(writing)
        return Fork(pid, os.fdopen(reading, "rb"))
    # The child must not hold its parent's channels open, nor fill its log.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if descriptor != writing:
            os.dup2(nowhere, descriptor)
    return Fork(0, os.fdopen(writing, "wb"))
