"""The temporary folder of one kernel's work."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PREFIX = "warpcheck-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    try:
        yield folder
    finally:
        # `TemporaryDirectory` may change permissions through a link, and these lead to the user's files.
        shutil.rmtree(folder, ignore_errors=True)
