"""A kernel worker's first message."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from warpcheck.model.address import Address


@dataclass(frozen=True, kw_only=True)
class Setup:
    address: Address
    device: str
    gpu: int
    stock_allocator: bool = False
    has_own_streams: bool = False
    is_ahead: bool = False
    """Whether it works for an assistant."""
    memory: float | None = None
    refusals: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """What nvcc said of each request that it refuses, by its gist. Building one raises that, as on a GPU."""
