"""Keeps the parts of one run from repeating each other's slowest work. They share a folder to do so."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from warpcheck.execution.clock import Interrupted
from warpcheck.execution.runner import Runner
from warpcheck.model.address import Address
from warpcheck.model.finding import Finding
from warpcheck.store.files import write_atomically


def _file(folder: Path, *about: object) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / hashlib.sha256(repr(about).encode()).hexdigest()[:16]


def claim(folder: Path | None, part: int, address: Address, draft: Finding) -> bool:
    """Whether this part is the first to meet the fault, and so the one to shrink and report it."""
    if folder is None:
        return True
    try:
        # A nearer or graver form of the same fault is worth reporting again.
        marker = _file(folder, address.file, draft.id, draft.reach, draft.severity)
        with suppress(FileExistsError):
            marker.symlink_to(str(part))
        return marker.readlink() == Path(str(part))
    except OSError:
        return True


class SharedCrashes:
    """Every part tries the same cases for its baseline, and each crash among them costs a CUDA context.

    So from its first crash on, a part waits for the one that got there first, and takes over its failures.
    """

    def __init__(self, folder: Path | None, address: Address, variant: str, runner: Runner) -> None:
        self._folder, self._about, self._runner = folder, (address.file, address.name, variant), runner
        self._held: tuple[BaseFileLock, Path] | None = None

    def join(self) -> None:
        folder, self._folder = self._folder, None
        if folder is None:
            return
        with suppress(OSError, Interrupted):
            file = _file(folder, *self._about)
            lock = FileLock(file.with_suffix(".lock"))
            self._runner.clock.wait_for(lock)
            if file.exists():
                lock.release()
                self._runner.remember(pickle.loads(file.read_bytes()))
            else:
                self._held = lock, file

    def close(self) -> None:
        if self._held is not None:
            lock, file = self._held
            with suppress(OSError):
                write_atomically(file, pickle.dumps(self._runner.failures()))
            lock.release()
