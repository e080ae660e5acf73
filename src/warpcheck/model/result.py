"""The result of checking one target. Its JSON is what `--json` prints."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from warpcheck.model.finding import Finding, distinct
from warpcheck.model.tally import Tally
from warpcheck.model.vocabulary import Severity, Verdict

RESULT_FORMAT = 1


@dataclass(kw_only=True)
class Result:
    target: str
    device: str
    device_label: str
    seed: int
    tally: Tally = field(default_factory=Tally)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What kept the target, or part of it, from being checked."""

    @property
    def verdict(self) -> Verdict:
        if any(finding.severity is Severity.FAIL for finding in self.findings):
            return Verdict.FAIL
        return Verdict.UNCHECKED if self.problems or not self.tally.counts["judged"] else Verdict.PASS

    def add(self, other: Result) -> None:
        self.tally.add(other.tally)
        self.findings = distinct([*self.findings, *other.findings])
        self.notes = list(dict.fromkeys([*self.notes, *other.notes]))
        self.problems = list(dict.fromkeys([*self.problems, *other.problems]))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": RESULT_FORMAT,
            "target": self.target,
            "device": self.device,
            "device_label": self.device_label,
            "verdict": str(self.verdict),
            "seed": self.seed,
            **self.tally.to_json(),
            "findings": [finding.to_json() for finding in self.findings],
            "notes": list(self.notes),
            "problems": list(self.problems),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Result:
        return cls(
            target=data["target"],
            device=data["device"],
            device_label=data["device_label"],
            seed=data["seed"],
            tally=Tally.from_json(data),
            findings=[Finding.from_json(finding) for finding in data["findings"]],
            notes=list(data["notes"]),
            problems=list(data["problems"]),
        )


def overall_verdict(results: Iterable[Result]) -> Verdict:
    verdicts = {result.verdict for result in results} or {Verdict.UNCHECKED}
    return next(verdict for verdict in (Verdict.FAIL, Verdict.UNCHECKED, Verdict.PASS) if verdict in verdicts)
