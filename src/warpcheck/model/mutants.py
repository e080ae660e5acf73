"""A small change to a kernel's source, and what the gate made of it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from warpcheck.model.case import Case
from warpcheck.model.vocabulary import Kind


@dataclass(frozen=True)
class Edit:
    """Replaces `start:stop` of the translation unit whose text has the digest `source`."""

    source: str
    start: int
    stop: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Mutant:
    id: str
    """Stays the same while its line does, wherever that line moves."""
    change: str
    """The name of the kind of change."""
    file: str
    line: int
    before: str
    after: str
    edit: Edit


class Fate(StrEnum):
    CAUGHT = "caught"
    WARNED = "warned"
    """It fails only cases that the gate warns about."""
    SURVIVED = "survived"
    UNBUILT = "unbuilt"


@dataclass(frozen=True, kw_only=True)
class Tried:
    target: str
    mutant: Mutant
    fate: Fate
    cases: int
    seconds: float
    """Without the build."""
    kind: Kind | None = None
    case: Case | None = None
    message: str = ""


@dataclass(frozen=True)
class Tampering:
    """What a kernel worker does with the CUDA sources that it builds."""

    copy_to: Path | None = None
    edit: Edit | None = None
