"""A finding: one distinct fault, with its shrunk case."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from warpcheck.model.case import Case
from warpcheck.model.diagnostics import Diagnostics
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger

_WRONG_NUMBERS = {Kind.MISMATCH, Kind.PRECISION, Kind.NON_FINITE}
# The same stray read gives wrong numbers at one size, and meets poison or a guard page at another.
_STRAY_ACCESSES = {Kind.OUT_OF_BOUNDS, Kind.UNINITIALIZED}
_BARELY_OVER_THE_BOUND = 10


def finding_id(
    target: str, variant: str, kind: Kind, reach: Reach, triggers: Iterable[Trigger], involved: Iterable[str]
) -> str:
    """Never depends on the case, so that every run and device gives a fault the same id."""
    named = sorted(triggers)
    apart = [kind, reach is Reach.EXTREME] if reach is Reach.EXTREME or not named else []
    identity = json.dumps([target, variant, named, sorted(involved), apart])
    return hashlib.sha256(identity.encode()).hexdigest()[:6]


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    target: str
    kind: Kind
    triggers: tuple[Trigger, ...]
    involved: tuple[str, ...]
    """The sizes, tensors and choices that the triggers are about."""
    reach: Reach
    severity: Severity
    device: str
    case: Case
    nearest_case: Case | None = None
    """A case at `reach`, where shrinking left it."""
    title: str
    message: str
    passes_when: tuple[str, ...] = ()
    arguments: Mapping[str, str] = field(default_factory=dict)
    """Each argument of the shrunk case, in words."""
    diagnostics: Diagnostics | None = None
    lines: tuple[str, ...] = ()
    recurs: tuple[int, int] = (1, 1)
    hashes: Mapping[str, str] = field(default_factory=dict)
    accepted: str | None = None
    """Why the team lives with it."""
    path: str | None = None

    @property
    def size(self) -> int:
        return math.prod(max(size, 1) for size in self.case.dims.values())

    @property
    def conditions(self) -> frozenset[str]:
        """Its triggers and what they involve.

        Whether hard values give an error above the bound is partly luck, which the sizes shift. So the
        sizes of such a fault do not tell it from another.
        """
        every = frozenset({*self.triggers, *self.involved})
        is_numerical = Trigger.VALUES in self.triggers and self.kind in _WRONG_NUMBERS
        return every - {Trigger.SIZE, *self.case.dims} if is_numerical else every

    @property
    def rank(self) -> tuple[object, ...]:
        """Of two findings for one fault, the lower is kept: the graver, then the nearer, then the smaller."""
        simplicity = len(self.triggers), len(self.involved), self.size
        return self.severity, self.reach.distance, *simplicity, self.id, self.case.key

    @property
    def is_marginal(self) -> bool:
        """A 16-bit bound is so wide that a few times as much is a plain fault."""
        is_near = self.diagnostics is not None and self.diagnostics.ratio < _BARELY_OVER_THE_BOUND
        return is_near and self.case.dtype in ("float32", "float64")

    def has_symptom_of(self, other: Finding) -> bool:
        alike = _WRONG_NUMBERS if other.reach is Reach.EXTREME else _WRONG_NUMBERS | _STRAY_ACCESSES
        return self.kind is other.kind or {self.kind, other.kind} <= alike

    def explains(self, other: Finding) -> bool:
        """Whether `other` is this fault again, with a condition more that only made it easier to see."""
        conditions = self.conditions
        # At which sizes a small error crosses the bound is luck.
        if self.kind is other.kind is Kind.PRECISION and self.triggers == other.triggers:
            conditions -= {Trigger.SIZE, *self.case.dims}
        needs_more = bool(self.triggers) and conditions <= {*other.triggers, *other.involved}
        # So is which sizes or weights tip an approximation over it.
        is_tipped = (
            self.severity is Severity.FAIL
            and self.is_marginal
            and other.is_marginal
            and set(other.triggers) <= {Trigger.SIZE, Trigger.WEIGHTS}
        )
        return (
            (needs_more or is_tipped)
            and self.case.variant == other.case.variant
            and self.has_symptom_of(other)
            and self.reach.distance <= other.reach.distance
            and (self.severity is Severity.FAIL or other.severity is Severity.WARN)
        )


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each fault. Failures come first."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: finding.rank):
        if not any(one.id == finding.id or one.explains(finding) for one in kept):
            kept.append(finding)
    return kept
