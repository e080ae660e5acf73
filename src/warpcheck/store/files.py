"""Writes that a crash cannot leave half done."""

import hashlib
import os
import secrets
from pathlib import Path

from warpcheck.toolchain.cache import cache_root


def write_atomically(path: Path, data: bytes) -> None:
    staging = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with staging.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def lock_path(subject: Path | str) -> Path:
    """A lock file for `subject`. It lives in the cache, where it cannot end up in a commit."""
    name = str(subject.resolve()) if isinstance(subject, Path) else subject
    folder = cache_root() / "turns"
    folder.mkdir(parents=True, exist_ok=True)
    # A fixed number of files serves any number of subjects, at the price of a rare needless wait.
    return (
        folder
        / f"{hashlib.sha256(name.encode()).hexdigest()[:2] if isinstance(subject, Path) else name}.lock"
    )
