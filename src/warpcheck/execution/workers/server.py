"""The fork server: a process that has imported torch and run nothing, and forks all the others.

A request brings three files: a control socket, a data socket and a log. The server sends the child's pid
and, later, its exit status down the control socket, and kills the child when that socket closes. It ends,
with all its children, when its standard input closes. So no process outlives the one that asked for it.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import selectors
import signal
import socket
import struct
import sys
import traceback
from typing import NoReturn

import psutil

from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.spawning import STATUS, SpawnRequest

_PR_SET_PDEATHSIG = 1


class Server:
    def __init__(self, requests: socket.socket, for_children: int) -> None:
        self._requests = requests
        self._for_children = for_children
        self._controls: dict[int, socket.socket] = {}
        self._signals, self._signal_writer = socket.socketpair()
        self._selector = selectors.PollSelector()

    def serve(self) -> None:
        self._signal_writer.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        for source in (sys.stdin, self._requests, self._signals):
            self._selector.register(source, selectors.EVENT_READ)
        try:
            while True:
                key, _ = self._selector.select()[0]
                if key.fileobj is sys.stdin:
                    return
                if key.fileobj is self._requests:
                    self._fork()
                elif key.fileobj is self._signals:
                    self._signals.recv(4096)
                    self._reap()
                else:
                    _kill(key.data)
                    self._forget(key.data)
        finally:
            for pid in self._controls:
                _kill(pid)
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.wait()

    def _fork(self) -> None:
        message, (control_fd, data, log), _, _ = socket.recv_fds(self._requests, 1 << 20, 3)
        control = socket.socket(fileno=control_fd)
        pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (*self._controls.values(), control, self._requests, self._signals):
                inherited.close()
            _become(pickle.loads(message), data, log, self._for_children)
        os.close(data)
        os.close(log)
        self._controls[pid] = control
        self._selector.register(control, selectors.EVENT_READ, pid)
        with contextlib.suppress(OSError):
            control.sendall(STATUS.pack(pid))

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in self._controls:
                    with contextlib.suppress(OSError, struct.error):
                        self._controls[pid].sendall(STATUS.pack(os.waitstatus_to_exitcode(status)))
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(pid, signal.SIGKILL)
                    self._forget(pid)

    def _forget(self, pid: int) -> None:
        control = self._controls.pop(pid)
        self._selector.unregister(control)
        control.close()


def _kill(pid: int) -> None:
    """The process, its group, and descendants that left the group."""
    family = []
    with contextlib.suppress(psutil.Error):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _become(request: SpawnRequest, data: int, log: int, server: int) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(request.directory)
        os.environ.clear()
        os.environ.update(request.environment)
        sys.path += [entry for entry in request.path if entry not in sys.path]
        if request.wrapper:
            os.set_inheritable(data, True)
            command = [*request.wrapper, sys.executable, "-P", "-m", request.module, str(data)]
            os.execvp(command[0], command)
        importlib.import_module(request.module).main(Channel(socket.socket(fileno=data)), server)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def main() -> None:
    requests, for_children, *preloaded = sys.argv[1:]
    del sys.argv[1:]
    for module in preloaded:
        importlib.import_module(module)
    # Keeps the collector from touching, and so copying, every page that children share.
    gc.freeze()
    Server(socket.socket(fileno=int(requests)), int(for_children)).serve()
    os._exit(0)


if __name__ == "__main__":
    main()
