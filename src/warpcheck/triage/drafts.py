"""Writes a failing trial up as a finding: its id, its words and its severity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpcheck.execution.executor import Executor
from warpcheck.formats.base import Subject
from warpcheck.inputs.reach import reach_of
from warpcheck.model.finding import Finding
from warpcheck.model.identity import MILD, are_apart, finding_id
from warpcheck.model.trial import Trial
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger
from warpcheck.triage import wording
from warpcheck.triage.acceptance import accepting
from warpcheck.triage.claims import first_path
from warpcheck.triage.explanation import Explanation
from warpcheck.triage.locating import Locator
from warpcheck.triage.reduction import Reduced
from warpcheck.triage.severity import severity_of

# Coarse arithmetic shows on any ordinary input, so an error that needs one of these is something else.
_NOT_ABOUT_PRECISION = {Trigger.LAYOUT, Trigger.VALUES, Trigger.WEIGHTS, Trigger.STATE, Trigger.STREAM}


@dataclass(frozen=True)
class Drafts:
    executor: Executor
    subject: Subject
    locator: Locator

    def plain(
        self, trial: Trial, reach: Reach, triggers: tuple[Trigger, ...] = (), marks: Sequence[str] = ()
    ) -> Finding:
        """One with no factors to blame. `marks` go into its id. It is not graded yet."""
        log, case, symptom = self.executor.log, trial.case, trial.symptom
        assert symptom is not None
        return Finding(
            id=finding_id(self.subject.name, case.variant, symptom.kind, reach, triggers, marks),
            target=self.subject.name,
            kind=symptom.kind,
            triggers=triggers,
            involved=(),
            reach=reach,
            severity=Severity.FAIL,
            device=log.settings.device_label,
            case=case,
            title=wording.title(log.rules, case, symptom.kind, ()),
            message=symptom.message,
            arguments=wording.arguments(log.rules, case),
            diagnostics=symptom.diagnostics,
            share=symptom.share,
            lines=symptom.lines,
        )

    def explained(self, reduced: Reduced, why: Explanation, recurs: tuple[int, int] = (1, 1)) -> Finding:
        log, trial, symptom = self.executor.log, reduced.trial, reduced.trial.symptom
        assert symptom is not None
        if why.is_race:
            symptom = replace(symptom, kind=Kind.RACE)
        # Values of both signs are as ordinary as any.
        special = set(why.triggers) - (
            {Trigger.VALUES} if set(trial.case.values.values()) == {"signed"} else set()
        )
        if symptom.kind is Kind.PRECISION and not symptom.mild and _NOT_ABOUT_PRECISION & special:
            label = symptom.diagnostics.output if symptom.diagnostics else "out"
            kind = Kind.GRADIENT if label.startswith("grad(") else Kind.MISMATCH
            symptom = replace(symptom, kind=kind, message=f"{label} differs from the reference")
        if symptom.diagnostics is not None:
            shown = [trial, log.baseline.trial] if log.baseline else [trial]
            symptom = replace(
                symptom, diagnostics=wording.with_axis_names(symptom.diagnostics, log.rules, shown)
            )
        reach = reach_of(log.rules, reduced.nearest)
        involved = tuple(factor.name for factor in why.blamed if factor.name)
        involved += (str(trial.case.probe),) * (Trigger.PROPERTY in why.triggers)
        marks = (*involved, MILD) if symptom.mild else involved
        is_grave = not symptom.mild and reach is not Reach.EXTREME and Trigger.STREAM not in why.triggers
        own_lines = sorted(self.locator.own_lines(trial)) if is_grave else []
        finding = replace(
            self.plain(replace(trial, symptom=symptom), reach, why.triggers, marks),
            involved=involved,
            nearest_case=None if reach_of(log.rules, trial.case) is reach else reduced.nearest,
            title=wording.title(log.rules, trial.case, symptom.kind, why.blamed),
            passes_when=tuple(why.passes_when),
            recurs=recurs,
            own_lines=tuple(map(str, own_lines)),
        )
        about = self.subject.name, trial.case.variant, symptom.kind, reach, why.triggers
        marked = finding_id(*about, (*marks, *map(self.locator.text, own_lines)))
        # The first fault with these triggers keeps the plain id.
        if own_lines and (any(each.id == marked for each in log.known) or self._is_id_taken(finding)):
            finding = replace(finding, id=marked)
        return self.graded(finding, trial, mild=symptom.mild)

    def _is_id_taken(self, finding: Finding) -> bool:
        log = self.executor.log
        paths = [each.own_lines for each in log.findings if each.id == finding.id]
        return any(
            are_apart(path, finding.own_lines) for path in paths or [first_path(log.settings, finding)]
        )

    def graded(self, finding: Finding, trial: Trial, *, mild: bool) -> Finding:
        """One that an accepted failure covers takes that one's id, and so its folder."""
        log, old = self.executor.log, accepting(finding, self.locator, trial)
        severity = severity_of(
            self.subject,
            log.settings,
            finding.reach,
            finding.triggers,
            mild=mild,
            accepted=old is not None,
        )
        return replace(
            finding, severity=severity, id=(old or finding).id, accepted=old.accepted if old else None
        )
