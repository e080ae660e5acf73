"""What a front asks of a searcher."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from warpcheck.model.address import Address
from warpcheck.model.vocabulary import Precision, Reach

DEFAULT_CASES = {"cuda": 1200, "emulator": 280}


@dataclass(frozen=True, kw_only=True)
class Settings:
    device: str
    """`cuda` or `emulator`."""
    device_label: str
    seed: int
    reports: Path
    cases: int | None = None
    """Stop after judging this many. With neither this nor a budget, the whole plan runs."""
    budget: float | None = None
    """Stop after this many seconds, builds aside."""
    fail_on: Reach = Reach.NEARBY
    precision: Precision | None = None
    skip_probes: tuple[str, ...] = ()
    gradients: bool = False
    """Whether a pair file must carry gradients."""
    extensions: tuple[Path, ...] = ()
    cast: str | None = None
    """Each address gets these two."""
    memory: float | None = None
    """Bytes that one process may take for one case. By default, a share of the machine's."""
    until_red: bool = False
    """Stop at the first finding that fails, and do not shrink it."""
    cores: int = 1
    """Those that one search may keep busy. Its cases are the same with any number."""
    gpu: int = 0
    claims: Path | None = None
    """A folder that the parts of one run share."""
    part: int = 0
    parts: int = 1
    """The search is cut into this many parts, and this is number `part`."""
    leads: bool = True
    """One part replays the saved failures, runs the nominal size and judges the search as a whole."""

    @property
    def is_limited(self) -> bool:
        return self.cases is not None or self.budget is not None

    def applied_to(self, address: Address) -> Address:
        return replace(address, extensions=self.extensions, cast=self.cast)


@dataclass(frozen=True, kw_only=True)
class Request:
    address: Address
    settings: Settings
    replay: tuple[Path, ...] = ()
    """Replay these saved failures, and search for nothing."""
    explain: bool = False
    """Answer with the inferred space as Python, and check nothing."""

    @classmethod
    def of(cls, address: Address, settings: Settings) -> Self:
        return cls(address=settings.applied_to(address), settings=settings)
