"""Tells running out of memory, which is nobody's fault, from other errors."""

import re

import torch

_MESSAGE = re.compile(
    r"out of memory|allocate memory|_ALLOC_FAILED|cudaErrorMemoryAllocation|bad_alloc", re.IGNORECASE
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """torch has no one type for it: contexts, cuBLAS and the CPU's allocator raise `RuntimeError`."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(_MESSAGE.search(str(error)))
