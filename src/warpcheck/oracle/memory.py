"""Limits the reference's memory, so that a huge allocation skips one case and does not kill the process."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_HEADROOM = 2**31
_STATM, _LONGEST_STATM = Path("/proc/self/statm"), 256
# A dozen float64 copies of everything, for gradients and intermediates.
_BYTES_PER_ELEMENT = 96


@contextmanager
def bounded_memory(elements: int) -> Iterator[None]:
    """`elements` counts the case's inputs and weights."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    with _STATM.open("rb", buffering=0) as pages:
        held = int(pages.read(_LONGEST_STATM).split()[5]) * resource.getpagesize()
    wanted = held + _HEADROOM + _BYTES_PER_ELEMENT * elements
    resource.setrlimit(
        resource.RLIMIT_DATA, (wanted if soft == resource.RLIM_INFINITY else min(wanted, soft), hard)
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
