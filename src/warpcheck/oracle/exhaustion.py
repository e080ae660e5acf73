"""Tells running out of memory, which is nobody's fault, from other errors."""

import re

import torch

_MESSAGE = re.compile(
    r"out of memory(?! (bound|range))|allocate memory|_ALLOC_FAILED|cudaErrorMemoryAllocation|bad_alloc",
    re.IGNORECASE,
)
_REQUEST = re.compile(r"allocate (?:(\d+) bytes|more than 1EB)")
_MORE_THAN_ANY_MACHINE = 2**56
# An error may be its own cause.
_LONGEST_CHAIN = 16


def is_out_of_memory(error: BaseException | None) -> bool:
    """torch has no one type for it: contexts, cuBLAS and the CPU's allocator raise `RuntimeError`."""
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            break
        # The lines between may quote a source file.
        lines = str(error).strip().splitlines() if isinstance(error, RuntimeError | OSError) else []
        is_said = any(map(_MESSAGE.search, lines[:1] + lines[-1:]))
        if is_said or isinstance(error, MemoryError | torch.OutOfMemoryError):
            return True
        error = error.__cause__ or error.__context__
    return False


def raise_if_out_of_memory(error: BaseException) -> None:
    """For a handler that would take the error for a fact about the reference or the kernel."""
    if is_out_of_memory(error):
        raise error


def asks_too_much(message: str) -> bool:
    """No machine could grant such a request. It comes from a size that has wrapped around."""
    request = _REQUEST.search(message)
    return request is not None and (request[1] is None or int(request[1]) >= _MORE_THAN_ANY_MACHINE)
