"""The temporary folder of one kernel's work. It is locked while in use, so an unlocked one is abandoned."""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpcheck.toolchain.keys import digest

# Machines that share a temporary folder may not see each other's locks. The name is a hidden one, so that
# a sweep passes over it where the temporary folder lies among the kernels.
PREFIX = f".warpcheck-sweep-{digest(socket.gethostname())[:6]}-"
_LOCK = "lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    try:
        with (folder / "draft").open("w") as lock:
            # The lock gets its name only once it is held. A folder without one is never taken for abandoned.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "draft").rename(folder / _LOCK)
            yield folder
    finally:
        # `TemporaryDirectory` may change permissions through a link, and these lead to the user's files.
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned() -> None:
    """Remove the folders of this user's sweeps that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
