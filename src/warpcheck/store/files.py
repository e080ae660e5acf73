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
    if isinstance(subject, Path):
        # Paths share 256 lock files, so these never pile up. The price is a rare needless wait.
        subject = hashlib.sha256(str(subject.resolve()).encode()).hexdigest()[:2]
    folder = cache_root() / "turns"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{subject}.lock"
