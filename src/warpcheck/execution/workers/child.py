"""A child process, held to limits while we wait for it. Importing this does not import torch."""

import contextlib
import math
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import psutil

from warpcheck.execution.workers.spawning import STATUS, Spawned
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.events import Stage

Waiting = Callable[[Stage | None], None]
"""Is told how the child is compiling, if it is."""
GIB = 2**30
MOST_OUTPUT = 64 * 2**20
_POLL_MILLISECONDS = 50
_SECONDS_TO_EXIT = 10
# A process that sleeps uses no CPU time, and a busy machine makes any process slow.
_WALL_SECONDS_PER_CPU_SECOND = 4


@dataclass(frozen=True)
class Limits:
    seconds: float
    """Of CPU time. Time spent compiling does not count."""
    memory: float = math.inf
    """Bytes, on top of what the process held when the wait began."""


BETWEEN_SIGNS_OF_LIFE = Limits(seconds=180)
"""For a process that runs references: a searcher, a scout or an assistant."""


@dataclass(frozen=True)
class Compiling:
    """A child's message that it has started or stopped compiling."""

    active: bool
    is_build: bool = True


class Stopped(Exception):
    """The child ended, or was ended, instead of answering. The message completes "it ..."."""

    def __init__(self, cause: Literal["ended", "killed", "time", "memory", "output"], message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Child:
    def __init__(self, spawned: Spawned) -> None:
        self._spawned = spawned
        self._poll = select.poll()
        self._poll.register(spawned.channel, select.POLLIN)
        self._poll.register(spawned.control, select.POLLIN)

    def send(self, message: object) -> None:
        # If it has died, the next `receive` says how.
        with contextlib.suppress(OSError):
            self._spawned.channel.send(message)

    def receive(self, limits: Limits, waiting: Waiting = lambda _: None) -> Any:
        """The next message. `waiting` is called several times a second until then."""
        compiling: Stage | None = None
        start: tuple[float, float] | None = None
        held: float | None = None
        while True:
            ready = dict(self._poll.poll(_POLL_MILLISECONDS))
            if self._spawned.channel.fileno() in ready:
                message = self._read()
                if not isinstance(message, Compiling):
                    self._spawned.log.truncate(0)
                    return message
                compiling = ("building" if message.is_build else "compiling") if message.active else None
                start = None
                continue
            if ready:
                raise self._ending()
            waiting(compiling)
            cpu, memory = self._usage()
            start, held = start or (cpu, time.monotonic()), memory if held is None else held
            if not compiling:
                wall = (time.monotonic() - start[1]) / _WALL_SECONDS_PER_CPU_SECOND
                self._enforce(limits, max(cpu - start[0], wall), memory - held)

    def dismiss(self) -> None:
        """It is left to end by itself."""
        self._spawned.channel.close()

    def wait_for_exit(self, seconds: float) -> None:
        select.select([self._spawned.control], [], [], seconds)

    def close(self) -> None:
        """The server kills the child once its control socket is closed."""
        # A process that our caller forked, such as a data loader's, may hold a copy of the socket.
        with contextlib.suppress(OSError):
            self._spawned.control.shutdown(socket.SHUT_RDWR)
        self._spawned.control.close()
        self._spawned.channel.close()
        self._spawned.log.close()

    def _read(self) -> Any:
        try:
            return self._spawned.channel.receive()
        except EOFError:
            raise self._ending() from None

    def _usage(self) -> tuple[float, float]:
        try:
            process = psutil.Process(self._spawned.pid)
            times = process.cpu_times()
            return times.user + times.system, process.memory_info().rss
        except psutil.Error:
            return 0.0, 0.0

    def _enforce(self, limits: Limits, seconds: float, memory: float) -> None:
        if os.fstat(self._spawned.log.fileno()).st_size > MOST_OUTPUT:
            raise Stopped("output", f"was stopped after printing more than {MOST_OUTPUT >> 20} MiB")
        if memory > limits.memory:
            raise Stopped("memory", f"was stopped after taking more than {limits.memory / GIB:.3g} GiB")
        if seconds > limits.seconds:
            raise Stopped("time", f"was stopped at its time limit of {limits.seconds:.0f} s")

    def _exit_status(self) -> int | None:
        """None while the child still runs. A child dies with its server, which is no fault of its own."""
        control = self._spawned.control
        control.settimeout(_SECONDS_TO_EXIT)
        try:
            (status,) = STATUS.unpack(control.recv(STATUS.size, socket.MSG_WAITALL))
        except TimeoutError:
            return None
        except (OSError, struct.error):
            raise WarpcheckError("warpcheck's fork server has gone, and its processes with it") from None
        return int(status)

    def _ending(self) -> Stopped:
        status = self._exit_status()
        how = _in_words(status)
        size = os.fstat(self._spawned.log.fileno()).st_size
        tail = os.pread(self._spawned.log.fileno(), 2000, max(size - 2000, 0)).decode(errors="replace")
        last_words = tail.strip().rpartition("\n")[2][:300]
        if last_words:
            how += f"; its last output was: {last_words}"
        # Only the system sends a SIGKILL that we did not ask for, and it does so to free memory.
        return Stopped("killed" if status == -signal.SIGKILL else "ended", how)


def _in_words(status: int | None) -> str:
    if status is None:
        return "stopped answering"
    if status >= 0:
        return f"exited with code {status}"
    names = {known.value: known.name for known in signal.Signals}
    return f"died of {names.get(-status, f'signal {-status}')}"
