"""What a front asks of a searcher. Importing this does not import torch."""

from dataclasses import dataclass
from pathlib import Path

from warpcheck.model.address import Address
from warpcheck.model.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Request:
    address: Address
    settings: Settings
    replay: tuple[Path, ...] = ()
    """Replay these saved failures, and search for nothing."""
    explain: bool = False
    """Answer with the inferred space as Python, and check nothing."""


@dataclass(frozen=True)
class Done:
    explanation: str | None = None
