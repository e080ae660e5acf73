"""What came of running one case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from warpcheck.model.diagnostics import Diagnostics
from warpcheck.model.vocabulary import Kind


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    message: str
    diagnostics: Diagnostics | None = None
    lines: tuple[str, ...] = ()
    mild: bool = False
    """Only ever a warning, as is an excess that a long serial sum explains."""

    @property
    def ratio(self) -> float:
        return float("inf") if self.diagnostics is None else self.diagnostics.ratio


class Status(Enum):
    PASSED = auto()
    FAILED = auto()
    REFUSED = auto()
    REJECTED = auto()
    """The reference does not accept the case, or gives nothing to compare with."""
    UNAFFORDABLE = auto()
    UNSUPPORTED = auto()
    VACUOUS = auto()
    """A wrong answer would have passed too."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    cause: str = ""
    """What a skipped case is counted under, where `reason` has too much detail for that."""
    symptom: Symptom | None = None
    launches: int | None = None
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Of the reference's outputs and gradients, by label."""
    is_blank: bool = False
    """Whether zeros would have done for an output, or a weight of zeros may hide a branch."""

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    @property
    def judged(self) -> bool:
        return self.status in (Status.PASSED, Status.FAILED)

    @property
    def is_right(self) -> bool:
        """A mere warning counts as right."""
        return self.judged and not self.failed_badly

    @property
    def kind(self) -> Kind | None:
        return None if self.symptom is None else self.symptom.kind

    @property
    def failed_badly(self) -> bool:
        return self.symptom is not None and not self.symptom.mild
