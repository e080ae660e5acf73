"""Remembers a failed build, since many files catch the error and fall back to PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager

_last: Exception | None = None


def last_build_error() -> Exception | None:
    """What the latest failed build in this process raised, even if the user's code swallowed it."""
    return _last


@contextmanager
def recording_failure() -> Iterator[None]:
    global _last
    try:
        yield
    except Exception as error:
        _last = error
        raise
