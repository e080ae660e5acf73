"""A cache of built files that many processes share.

Each key has a folder. A build works in a fresh subfolder and counts only once `result` names its
product, so a builder that is killed leaves nothing that another could mistake for a library.
`result` also holds a checksum of each of the build's files, and an entry that fails one is built again.
"""

import contextlib
import json
import math
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from warpcheck.model.errors import BrokenKernel, Unsupported, WarpcheckError
from warpcheck.toolchain.activity import compiling
from warpcheck.toolchain.keys import digest, request_key
from warpcheck.toolchain.request import BuildRequest, Toolchain

DEFAULT_LIMIT_GIB = 10.0
# Long enough for every worker of a run to see a failed build, short enough to retry after a fix.
FAILURE_SECONDS = 120
# An entry used this recently may be open in a compiler, or about to be loaded.
IN_USE_SECONDS = 600

# Keeps releases that share a cache from taking each other's entries for damaged ones.
_FORMAT = "2"
_REMEMBERED = {error.__name__: error for error in (BrokenKernel, Unsupported)}


def cache_root() -> Path:
    if chosen := os.environ.get("WARPCHECK_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warpcheck"


def size_limit() -> int:
    """The most bytes that the cache keeps."""
    text = os.environ.get("WARPCHECK_CACHE_GIB") or str(DEFAULT_LIMIT_GIB)
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 2**30)
    raise WarpcheckError(f"WARPCHECK_CACHE_GIB must be a number of GiB, such as 10, not {text!r}")


def cache_size() -> int:
    return sum(_size(entry) for entry in _entries())


def build(request: BuildRequest, toolchain: Toolchain) -> Path:
    """The library for this request, compiled only if no process has done so before."""
    key = request_key(request, toolchain.fingerprint())
    return cached(key, lambda folder: toolchain.compile(request, folder))


def cached(key: str, make: Callable[[Path], Path]) -> Path:
    """The path that `make(empty_folder)` returned for this key, calling it only if need be.

    The folder never moves, so what is built may refer to it. `make` may use the cache for other keys.
    """
    entry = cache_root() / "builds" / digest(_FORMAT, key)
    if product := _finished(entry):
        return product
    limit = size_limit()
    require_writable(entry.parent)
    with compiling():
        with _lock(entry):
            if product := _finished(entry):
                return product
            _raise_recent_failure(entry)
            product = _make(entry, make)
        evict(limit)
    return product


def evict(limit: int) -> None:
    """Remove the entries that were used longest ago, until the rest fit in `limit` bytes."""
    sizes = {entry: _size(entry) for entry in _entries()}
    excess = sum(sizes.values()) - limit
    for entry in sorted(sizes, key=_last_used):
        if excess <= 0:
            return
        with contextlib.suppress(Timeout), _lock(entry).acquire(blocking=False):
            if time.time() - _last_used(entry) > IN_USE_SECONDS:
                (entry / "result").unlink(missing_ok=True)
                shutil.rmtree(entry, ignore_errors=True)
                excess -= sizes[entry]


def _make(entry: Path, make: Callable[[Path], Path]) -> Path:
    shutil.rmtree(entry, ignore_errors=True)
    if entry.is_file():
        entry.unlink()
    entry.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=entry, prefix="b"))
    try:
        product = make(folder)
    except (BrokenKernel, Unsupported) as error:
        kind = BrokenKernel if isinstance(error, BrokenKernel) else Unsupported
        (entry / "failure").write_text(json.dumps([kind.__name__, str(error)]))
        raise
    # Others read the result without the lock, so it must appear whole.
    checksums = {
        str(path.relative_to(entry)): _checksum(path) for path in folder.rglob("*") if path.is_file()
    }
    (entry / "draft").write_text(json.dumps([str(product.relative_to(entry)), checksums]))
    (entry / "draft").replace(entry / "result")
    return product


def _finished(entry: Path) -> Path | None:
    try:
        product, checksums = json.loads((entry / "result").read_text())
        if product not in checksums or any(_checksum(entry / name) != checksums[name] for name in checksums):
            return None
    except (OSError, ValueError, TypeError):
        return None
    with contextlib.suppress(OSError):  # A read-only cache still serves what it holds.
        os.utime(entry)
    return entry / product


def _checksum(path: Path) -> int:
    """CRC-32, since a precompiled header has hundreds of megabytes."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            total = zlib.crc32(block, total)
    return total


def _raise_recent_failure(entry: Path) -> None:
    record = entry / "failure"
    try:
        age = time.time() - record.stat().st_mtime
        kind, message = json.loads(record.read_text())
        error = _REMEMBERED[kind](message)
    except (OSError, ValueError, TypeError, KeyError):
        return
    if age < FAILURE_SECONDS:
        raise error


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WarpcheckError(
            f"cannot write to the build cache {folder}: {error.strerror}. "
            "Set WARPCHECK_CACHE to a folder that can be written."
        ) from None


def _lock(entry: Path) -> FileLock:
    # The OS releases this lock when its holder dies, so it cannot go stale.
    return FileLock(entry.with_suffix(".lock"))


def _entries() -> list[Path]:
    return [path for path in (cache_root() / "builds").glob("*") if not path.suffix]


def _last_used(entry: Path) -> float:
    try:
        return entry.stat().st_mtime
    except OSError:
        return 0.0


def _size(entry: Path) -> int:
    total = 0
    for folder, _, names in os.walk(entry):
        for name in names:
            with contextlib.suppress(OSError):  # Another process may be building or evicting here.
                total += Path(folder, name).lstat().st_size
    return total
