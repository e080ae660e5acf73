"""Starts the fork server, and asks it for processes. Importing this does not import torch."""

import contextlib
import fcntl
import functools
import importlib.util
import os
import pickle
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from warpcheck.execution.workers.channel import Channel
from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain.cache import cache_root

STATUS = struct.Struct("!i")

_ENVIRONMENT = {
    # Forking after a parallel CPU operation hangs, and the cores are better spent on more workers.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Keeps `torch.cuda.is_available()` from starting CUDA, which does not survive a fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "PYTHONHASHSEED": "0",
}


@functools.cache
def _bytecode_environment() -> dict[str, str]:
    """Many images have torch without its bytecode, and every process would compile it anew for seconds."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.cached is None or Path(torch.cached).exists():
        return {}
    return {"PYTHONPYCACHEPREFIX": str(cache_root() / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}


@dataclass(frozen=True, kw_only=True)
class SpawnRequest:
    module: str
    """Its `main(channel, server)` is what the child runs."""
    wrapper: Sequence[str]
    """A command to start a new interpreter under, in place of a plain fork."""
    directory: Path
    environment: dict[str, str]
    path: list[str]


@dataclass(frozen=True)
class Spawned:
    pid: int
    channel: Channel
    control: socket.socket
    log: IO[bytes]


class Spawner:
    """A way to the fork server, from the front that started it or from one of its children."""

    def __init__(self, server: socket.socket, *, freeze_environment: bool = False) -> None:
        self._server = server
        self._environment = dict(os.environ) if freeze_environment else os.environ

    def spawn(self, module: str, wrapper: Sequence[str] = (), directory: Path | None = None) -> Spawned:
        # A relative path would lead elsewhere once the child changes its directory.
        cache = {"WARPCHECK_CACHE": str(cache_root())} if self._environment.get("WARPCHECK_CACHE") else {}
        request = SpawnRequest(
            module=module,
            wrapper=wrapper,
            directory=directory or Path.cwd(),
            environment={**self._environment, **_ENVIRONMENT, **_bytecode_environment(), **cache},
            path=[str(Path(entry).absolute()) for entry in sys.path],
        )
        control, their_control = socket.socketpair()
        data, their_data = socket.socketpair()
        log = tempfile.TemporaryFile()  # noqa: SIM115
        # Appending lets the log be emptied while the child writes to it.
        fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)
        try:
            with their_control, their_data:
                files = [their_control.fileno(), their_data.fileno(), log.fileno()]
                socket.send_fds(self._server, [pickle.dumps(request)], files)
            (pid,) = STATUS.unpack(control.recv(STATUS.size, socket.MSG_WAITALL))
        except (OSError, struct.error):
            raise WarpcheckError(f"no process could be started: {self._last_words()}") from None
        return Spawned(pid, Channel(data), control, log)

    def _last_words(self) -> str:
        return "the fork server has gone"


class ForkServer(Spawner):
    """Returns at once; the first `spawn` waits until the server has imported `preloaded`."""

    def __init__(self, preloaded: Sequence[str]) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        super().__init__(ours)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        files = [theirs.fileno(), ours.fileno()]
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "warpcheck.execution.workers.server",
                    *map(str, files),
                    *preloaded,
                ],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=files,
                env=os.environ | _ENVIRONMENT | _bytecode_environment(),
                # Ctrl-C is for the front, which then ends the others in order.
                process_group=0,
            )
        self._has_children = False

    def spawn(self, module: str, wrapper: Sequence[str] = (), directory: Path | None = None) -> Spawned:
        spawned = super().spawn(module, wrapper, directory)
        self._has_children = True
        return spawned

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        assert self._process.stdin is not None
        # Closing alone is not heard while a process that our caller forked holds a copy of the pipe.
        with contextlib.suppress(BrokenPipeError, ValueError), self._process.stdin as pipe:
            pipe.write(b"\n")
        if not self._has_children:
            self._process.kill()
        self._process.wait()
        self._server.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else super()._last_words()
