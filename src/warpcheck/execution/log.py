"""The log of one search: every trial, and what has been concluded from the trials.

Phases and triage know the kernel only through it. Nothing in it is ever changed, only added to.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Protocol

from warpcheck.execution.counting import count
from warpcheck.execution.reached import Reached
from warpcheck.inputs.affording import large_budget
from warpcheck.inputs.noise import derive_seed
from warpcheck.model.budget import ORDINARY, Budget
from warpcheck.model.case import Case
from warpcheck.model.finding import Finding
from warpcheck.model.result import Tally
from warpcheck.model.settings import Settings
from warpcheck.model.space import Rules
from warpcheck.model.trace import Atlas, Trace
from warpcheck.model.trial import Status, Traits, Trial
from warpcheck.model.vocabulary import Kind, Severity, Trigger
from warpcheck.store.failures import SavedFailure

# A search of hours must not grow without end, so it keeps this many of its first trials, and of its latest.
_KEPT_TRIALS = 2048


@dataclass(frozen=True)
class Baseline:
    """A small case that passes. All others are varied from it."""

    trial: Trial
    insisted: frozenset[str]
    """The sizes that the kernel would not take smaller."""
    breaks: frozenset[str]
    """Those of them at which it failed, and did not just refuse."""
    ordinary: Budget
    large: Budget

    @property
    def case(self) -> Case:
        return self.trial.case


@dataclass(frozen=True)
class Scouted:
    """What a guided search on the emulator has found, for a GPU to run."""

    cases: list[tuple[Case, Trace]] = field(default_factory=list)
    atlas: Atlas = field(default_factory=Atlas)
    problem: str = ""


class Scouting(Protocol):
    def has_ended(self) -> bool: ...

    def result(self) -> Scouted:
        """Waits for it."""


class Log:
    def __init__(self, rules: Rules, settings: Settings, variant: str = "") -> None:
        self.rules, self.settings = rules, settings
        self.to_replay: list[SavedFailure] = []
        self.known: list[Finding] = []
        """What earlier runs saved for this very code."""
        self.remembered: list[Case] = []
        """With which earlier runs reached all that they did."""
        self.reached = Reached()
        self.scout: Scouting | None = None
        """On a GPU."""
        self.drawn: Callable[[str, Callable[[], list[Case]]], list[Case]] = lambda _, draw: draw()
        """Gives what a forecast has drawn under this name, or else draws it."""
        self.foreseen: dict[str, Trace] = {}
        """By a case's key, what it reached there."""
        self.unmeasured = ""
        """Why the kernel's lines are not known."""
        seed = derive_seed(settings.seed, variant) % 10**6
        self.nominal = Case(dims=rules.nominal, dtype=rules.dtypes[0], variant=variant, seed=seed)
        self._large = large_budget(rules, settings.device)
        self.tally = Tally()
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.untested: dict[str, str] = {}
        """Why no case could test each of these declared properties."""
        self.excused: dict[str, str] = {}
        """The probes that cannot or must not run, each with its reason."""
        self.total = 0
        """How many trials there have been."""
        self.baseline: Baseline | None = None
        self.traits = Traits()
        self._first: list[Trial] = []
        self._recent: deque[Trial] = deque()
        self._latest: dict[tuple[str, Budget], Trial] = {}
        self._counted: set[str] = set()
        self._failures: dict[tuple[str, Kind | None, bool], Trial | None] = {}

    def __iter__(self) -> Iterator[Trial]:
        """The trials that it keeps, oldest first."""
        return iter([*self._first, *self._recent])

    def add(self, trial: Trial) -> Trial:
        if trial.case.key in self.foreseen:
            trial = replace(trial, trace=trial.trace.with_points_of(self.foreseen[trial.case.key]))
        self.reached.add(trial)
        (self._first if len(self._first) < _KEPT_TRIALS else self._recent).append(trial)
        self._latest[trial.case.key, trial.budget] = trial
        self.total += 1
        self.traits |= trial.traits
        if trial.symptom is not None:
            self._failures.setdefault(_whatever_its_seed(trial), trial)
        if len(self._recent) > _KEPT_TRIALS:
            oldest = self._recent.popleft()
            if self._latest.get((oldest.case.key, oldest.budget)) is oldest:
                del self._latest[oldest.case.key, oldest.budget]
                self._counted.discard(oldest.case.key)
        return trial

    def latest(self, case: Case, budget: Budget | None = None) -> Trial | None:
        return self._latest.get((case.key, budget or self.ordinary))

    def since(self, total: int) -> list[Trial]:
        """The trials that have come since there were so many."""
        newest_first = chain(reversed(self._recent), reversed(self._first))
        return list(islice(newest_first, self.total - total))[::-1]

    def before(self, trial: Trial) -> list[Trial]:
        """The trials that its worker had run before it."""
        own = [each for each in self if each.worker == trial.worker is not None]
        return own[: next((place for place, each in enumerate(own) if each is trial), 0)]

    def unexamined(self) -> list[Trial]:
        """The failures that triage has yet to account for, however old they are."""
        return list(filter(None, self._failures.values()))

    def mark_examined(self, *trials: Trial | None) -> None:
        for trial in (trial for trial in trials if trial and trial.symptom):
            self._failures[_whatever_its_seed(trial)] = None

    def count(self, trial: Trial, *, replayed: bool = False) -> None:
        """Put it in the tally. A trial that only served to plan or to reduce another stays out."""
        self.reached.count(trial)
        if trial.case.key not in self._counted:
            self._counted.add(trial.case.key)
            self.tally.counts["replayed"] += replayed
            # A clean refusal of a saved case is an answer too: it is one way to fix a fault.
            is_answer = replayed and trial.status is Status.REFUSED
            count(self.tally, self.rules, replace(trial, status=Status.PASSED) if is_answer else trial)

    def is_counted(self, case: Case) -> bool:
        return case.key in self._counted

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @property
    def accepted(self) -> list[Finding]:
        return [finding for finding in self.known if finding.accepted]

    @property
    def has_run(self) -> bool:
        """Whether the kernel was built, and the device could run it."""
        return not self.traits.build_failed and any(each.status is not Status.UNSUPPORTED for each in self)

    @property
    def is_red(self) -> bool:
        return any(finding.severity is Severity.FAIL for finding in self.findings)

    @property
    def compiles_variants(self) -> bool:
        return self.traits.uses_triton and self.settings.device == "cuda"

    @property
    def has_state_fault(self) -> bool:
        return any(Trigger.STATE in finding.triggers for finding in self.findings)

    @property
    def judged(self) -> int:
        """Saved failures aside."""
        return self.tally.counts["judged"] - self.tally.counts["replayed"]

    @property
    def missed(self) -> int:
        return self.tally.counts["skipped"] + self.tally.counts["refused"]

    @property
    def ordinary(self) -> Budget:
        return self.baseline.ordinary if self.baseline else ORDINARY

    @property
    def large(self) -> Budget:
        return self.baseline.large if self.baseline else self._large


def _whatever_its_seed(trial: Trial) -> tuple[str, Kind | None, bool]:
    """Examining a failure tries other seeds, whose failures must not each be examined in turn."""
    return replace(trial.case, seed=0).key, trial.kind, trial.failed_badly
