"""A kernel worker's first message."""

from dataclasses import dataclass

from warpcheck.model.address import Address


@dataclass(frozen=True, kw_only=True)
class Setup:
    address: Address
    device: str
    gpu: int
    stock_allocator: bool = False
    has_own_streams: bool = False
    memory: float | None = None
