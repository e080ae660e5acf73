"""The result of checking one target. Its JSON is what `--json` prints."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field

from warpcheck.model.finding import Finding
from warpcheck.model.identity import distinct
from warpcheck.model.settings import Settings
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

    @classmethod
    def empty(cls, target: str, settings: Settings) -> Result:
        return cls(
            target=target, device=settings.device, device_label=settings.device_label, seed=settings.seed
        )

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


def merged_by_target(results: Iterable[Result]) -> list[Result]:
    merged: dict[str, Result] = {}
    for result in results:
        if result.target in merged:
            merged[result.target].add(result)
        else:
            merged[result.target] = copy.deepcopy(result)
    return list(merged.values())


def overall_verdict(results: Iterable[Result]) -> Verdict:
    verdicts = {result.verdict for result in results} or {Verdict.UNCHECKED}
    return next(verdict for verdict in (Verdict.FAIL, Verdict.UNCHECKED, Verdict.PASS) if verdict in verdicts)
