"""Turns a failing case into a finding: confirms it, proves its triggers, shrinks it and grades it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from warpcheck.execution.probes.registry import earlier_of, probe_of
from warpcheck.execution.runner import Runner
from warpcheck.formats.subject import Subject
from warpcheck.inputs.reach import misfit, reach_of
from warpcheck.model.address import Address
from warpcheck.model.budget import Budget
from warpcheck.model.case import ABSENT, Case, Factor
from warpcheck.model.events import Found
from warpcheck.model.finding import Finding, finding_id
from warpcheck.model.outcome import Outcome, Symptom
from warpcheck.model.settings import Settings
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger
from warpcheck.store import failures
from warpcheck.store.addresses import is_same_code
from warpcheck.triage import evidence, wording
from warpcheck.triage.acceptance import reason_for
from warpcheck.triage.claims import claim
from warpcheck.triage.recurrence import after_earlier_case, recurrence
from warpcheck.triage.shrink import Shrinker

_TRIGGERS = {
    "dims": Trigger.SIZE, "dtype": Trigger.DTYPE, "layouts": Trigger.LAYOUT, "values": Trigger.VALUES,
    "choices": Trigger.CONFIG, "weights": Trigger.WEIGHTS, "loss": Trigger.CONFIG, "config": Trigger.CONFIG,
}  # fmt: skip
# Coarse arithmetic shows on any ordinary input, so an error that needs one of these is something else.
_NOT_ABOUT_PRECISION = {Trigger.LAYOUT, Trigger.VALUES, Trigger.WEIGHTS, Trigger.STATE, Trigger.STREAM}


def triggers_of(case: Case, needed: Sequence[Factor], kind: Kind) -> tuple[Trigger, ...]:
    found = {Trigger.CONFIG if case.get(f) == ABSENT else _TRIGGERS.get(f.group) for f in needed}
    probe = probe_of(case)
    # The sanitizer also sees stray accesses, which have nothing to do with the schedule.
    if Factor("probe") in needed and (probe.worker != "sanitizer" or kind is Kind.RACE):
        found.add(probe.trigger)
    return tuple(trigger for trigger in Trigger if trigger in found)


def severity_of(finding: Finding, subject: Subject, settings: Settings, *, mild: bool) -> Severity:
    # Nearly every pair file ignores the current stream, and its harness never uses another.
    is_excused = subject.from_pair_file and Trigger.STREAM in finding.triggers
    is_in_reach = finding.reach.distance <= settings.fail_on.distance
    return Severity.FAIL if is_in_reach and not (mild or is_excused or finding.accepted) else Severity.WARN


@dataclass
class Investigator:
    runner: Runner
    subject: Subject
    address: Address
    settings: Settings
    emit: Callable[[Found], None]
    baseline: Case | None = None
    insisted: frozenset[str] = frozenset()
    found: list[Finding] = field(default_factory=list)
    leftovers: int = 0
    """Failures that only the state left by a known fault explains."""

    @property
    def is_red(self) -> bool:
        return any(finding.severity is Severity.FAIL for finding in self.found)

    @property
    def has_accepted(self) -> bool:
        return any(finding.accepted for finding in self.found)

    def investigate(
        self, case: Case, outcome: Outcome, budget: Budget, *, keep_kind: bool = False
    ) -> Shrinker | None:
        """Returns the proof, where the failure is the case's own and recurs."""
        history = self.runner.history[:-1]
        if self.leftovers and self.runner.run_afresh(case, budget).symptom is None:
            self.leftovers += 1
            return None
        shrinker = Shrinker(self.runner, self.baseline, case, outcome, budget, keep_kind=keep_kind)
        if self._pursue(shrinker):
            return shrinker
        # Whatever this case met in its worker, a fault that is already known may have left it there.
        if any(Trigger.STATE in finding.triggers for finding in self.found):
            self.leftovers += 1
            return None
        if (after := after_earlier_case(self.runner, case, budget, history)) is not None:
            shrinker = Shrinker(self.runner, self.baseline, *after, budget, isolated=True)
            if self._pursue(shrinker):
                return shrinker
        self._report_flaky(case, outcome, budget)
        return None

    def report(self, finding: Finding, *, mild: bool = False) -> None:
        finding = self._graded(finding, mild)
        if self.runner.clock.interrupted:
            finding = replace(finding, title=f"{finding.title} (not fully shrunk: the run was interrupted)")
        tensors = evidence.tensors_of(self.runner, finding.case)
        case = replace(finding.case, earlier=earlier_of(finding.case))
        self.found.append(replace(finding, case=case, hashes=evidence.hashes_of(tensors)))
        self.emit(Found(self.found[-1], evidence.packed(tensors)))

    def plain_finding(
        self, case: Case, symptom: Symptom, reach: Reach, triggers: tuple[Trigger, ...] = ()
    ) -> Finding:
        """One that has no proved factors."""
        return Finding(
            id=finding_id(self.subject.name, case.variant, symptom.kind, reach, triggers, ()),
            target=self.subject.name,
            kind=symptom.kind,
            triggers=triggers,
            involved=(),
            reach=reach,
            severity=Severity.FAIL,
            device=self.settings.device_label,
            case=case,
            title=wording.title(self.runner.rules, case, symptom.kind, ()),
            message=symptom.message,
            arguments=wording.arguments(self.runner.rules, case),
            diagnostics=symptom.diagnostics,
            lines=symptom.lines,
        )

    def _pursue(self, shrinker: Shrinker) -> bool:
        """Report the failure, unless it is known. False where it does not recur in a fresh worker."""
        budget, shrinker.insisted = shrinker.budget, self.insisted
        shrinker.prove()
        draft = self._draft(shrinker)
        if self._is_known(draft):
            return True
        if not claim(self.settings.claims, self.settings.part, self.address, draft):
            self.found.append(draft)
            return True
        if self._needs_fresh_worker(draft):
            self.runner.pool.prepare_spares()
        # A new fault must not shrink into an accepted one.
        saved = failures.with_id(self.settings.reports, draft.target, draft.id)
        shrinker.keep_kind |= not draft.accepted and any(each.finding.accepted for each in saved)
        proven = shrinker.case, shrinker.outcome, shrinker.nearest, shrinker.needed
        if not self._reuse_saved(shrinker, draft):
            shrinker.shrink()
        # Nominal sizes are slow, and not worth it for what would only warn there too.
        as_declared = replace(draft, reach=Reach.DECLARED, accepted=None)
        may_fail = severity_of(as_declared, self.subject, self.settings, mild=shrinker.symptom.mild)
        shrinker.promote(only_cheap=may_fail is Severity.WARN)
        # The shrinker may have shortened the wait for a hang, which must now prove itself in full.
        budget = replace(budget, seconds=max(budget.seconds, self.runner.ordinary.seconds))
        afresh = self._needs_fresh_worker(self._draft(shrinker))
        recurs = recurrence(self.runner, shrinker.case, budget, afresh=afresh)
        if not recurs[0] and shrinker.case is not proven[0]:
            shrinker.case, shrinker.outcome, shrinker.nearest, shrinker.needed = proven
            recurs = recurrence(self.runner, shrinker.case, budget)
        if not recurs[0]:
            return False
        final = replace(self._draft(shrinker), recurs=recurs)
        # Shrinking may have left fewer triggers, which are then those of a known fault.
        if final.id == draft.id or not self._is_known(final):
            self.report(final, mild=shrinker.symptom.mild)
        return True

    def _needs_fresh_worker(self, draft: Finding) -> bool:
        """A CUDA context is too dear for a warning about streams, which nearly every pair file gets."""
        is_routine = draft.severity is Severity.WARN and draft.triggers == (Trigger.STREAM,)
        return not is_routine or any(Trigger.STATE in known.triggers for known in self.found)

    def _report_flaky(self, case: Case, outcome: Outcome, budget: Budget) -> None:
        assert outcome.symptom is not None
        again, runs = recurrence(self.runner, case, budget)
        finding = self.plain_finding(
            case, outcome.symptom, reach_of(self.runner.rules, case), (Trigger.SCHEDULE,)
        )
        finding = replace(finding, title=f"{finding.title} in some runs", recurs=(again + 1, runs + 1))
        # Once only, a hang may be a busy machine, and anything may be the wreckage of a known fault.
        has_excuse = finding.kind in (Kind.HANG, Kind.CRASH) or any(
            known.severity is Severity.FAIL or known.kind is Kind.OUT_OF_BOUNDS for known in self.found
        )
        marked = ("(seen once)",)
        once = replace(
            finding,
            id=finding_id(
                finding.target, case.variant, finding.kind, finding.reach, finding.triggers, marked
            ),
        )
        is_first = not any(known.id == once.id for known in self.found)
        is_doubtful = not again and has_excuse and is_first
        if outcome.symptom.mild or (
            is_doubtful and claim(self.settings.claims, self.settings.part, self.address, once)
        ):
            if is_first:
                self.report(once, mild=True)
        elif not self._is_known(self._graded(finding, mild=False)):
            self.report(finding)

    def _reuse_saved(self, shrinker: Shrinker, draft: Finding) -> bool:
        """A saved case of this fault that still fails is already shrunk, and another would be clutter."""
        return any(
            is_same_code(saved.address, self.address)
            and saved.finding.has_symptom_of(draft)
            and (draft.accepted or not saved.finding.accepted)
            and misfit(self.runner.rules, saved.finding.case) is None
            and shrinker.adopt(saved.finding.case)
            for saved in failures.with_id(self.settings.reports, draft.target, draft.id)
        )

    def _is_known(self, draft: Finding) -> bool:
        return any(
            (known.id == draft.id and known.reach.distance <= draft.reach.distance)
            or (known.explains(draft) and not known.accepted)
            for known in self.found
            if known.severity is Severity.FAIL or draft.severity is Severity.WARN
        )

    def _draft(self, shrinker: Shrinker) -> Finding:
        rules, case, symptom, needed = self.runner.rules, shrinker.case, shrinker.symptom, shrinker.needed
        proved = set(triggers_of(case, needed, symptom.kind))
        if shrinker.needs_few_gradients:
            proved.add(Trigger.CONFIG)
        if shrinker.needs_this_order:
            proved.add(Trigger.SCHEDULE)
            symptom = replace(symptom, kind=Kind.RACE)
        triggers = tuple(trigger for trigger in Trigger if trigger in proved)
        if symptom.kind is Kind.PRECISION and not symptom.mild and _NOT_ABOUT_PRECISION & set(triggers):
            label = symptom.diagnostics.output if symptom.diagnostics else "out"
            kind = Kind.GRADIENT if label.startswith("grad(") else Kind.MISMATCH
            symptom = replace(symptom, kind=kind, message=f"{label} differs from the reference")
        reach = reach_of(rules, shrinker.nearest)
        involved = tuple(factor.name for factor in needed if factor.name)
        diagnostics = symptom.diagnostics
        if diagnostics is not None:
            known = [(case, shrinker.outcome)]
            if self.baseline is not None:
                known.append((self.baseline, self.runner.run(self.baseline)))
            cases, shapes = [entry[0] for entry in known], [entry[1].shapes for entry in known]
            diagnostics = wording.with_axis_names(diagnostics, rules, cases, shapes)
        # A warning must never take the id, and so the place, of a failure.
        identity = (*involved, *(["(mild)"] if symptom.mild else []))
        finding = replace(
            self.plain_finding(case, symptom, reach, triggers),
            id=finding_id(self.subject.name, case.variant, symptom.kind, reach, triggers, identity),
            involved=involved,
            nearest_case=None if reach_of(rules, case) is reach else shrinker.nearest,
            title=wording.title(rules, case, symptom.kind, needed),
            passes_when=(
                *wording.passes_when(rules, case, self.baseline, needed),
                *["every input requires a gradient"] * shrinker.needs_few_gradients,
                *["warps and blocks run in reverse order"] * shrinker.needs_this_order,
            ),
            diagnostics=diagnostics,
        )
        return self._graded(finding, symptom.mild)

    def _graded(self, finding: Finding, mild: bool) -> Finding:
        finding = replace(
            finding, accepted=reason_for(finding, self.runner, self.address, self.settings.reports)
        )
        # With no passing case, a failure at other sizes than those promised says too little.
        is_unproved = self.baseline is None and finding.reach is not Reach.DECLARED
        return replace(
            finding, severity=severity_of(finding, self.subject, self.settings, mild=mild or is_unproved)
        )
