"""Accounts for each failure in the log: as a known fault again, or as a new finding."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from warpcheck.execution.executor import Executor
from warpcheck.formats.base import Subject
from warpcheck.inputs.reach import misfit, reach_of
from warpcheck.model.address import Address
from warpcheck.model.events import Emit, Found
from warpcheck.model.finding import Finding
from warpcheck.model.identity import (
    ORDER,
    SEEN_ONCE,
    factors_of,
    has_same_symptom,
    is_larger,
    repeats,
    share_of,
)
from warpcheck.model.probes.registry import earlier_of, probe_of
from warpcheck.model.result import OUT_OF_TIME
from warpcheck.model.trace import Line
from warpcheck.model.trial import Trial
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger
from warpcheck.triage import evidence
from warpcheck.triage.claims import claim
from warpcheck.triage.drafts import Drafts
from warpcheck.triage.experiments import Experiments, after_earlier_case, recurrence
from warpcheck.triage.explanation import explain
from warpcheck.triage.locating import Locator
from warpcheck.triage.reduction import Reduced, Reduction
from warpcheck.triage.regions import Regions
from warpcheck.triage.severity import severity_of

# Each costs a new worker, and the kernel has a finding for them already.
_MOST_LEFTOVERS = 16
_BACKWARD_KINDS = (Kind.OUT_OF_BOUNDS, Kind.GRADIENT)


class Examiner:
    def __init__(
        self, executor: Executor, subject: Subject, address: Address, emit: Emit, locator: Locator
    ) -> None:
        self._executor, self._log, self._subject, self._address = executor, executor.log, subject, address
        self._drafts, self._emit = Drafts(executor, subject, locator), emit
        self._locator, self._examined_lines = locator, set[Line]()
        self._mild_kinds: set[Kind | None] = set()
        self._leftovers = 0
        """Failures that only the state left by a known fault explains."""

    @cached_property
    def regions(self) -> Regions:
        """Where the search should not go again."""
        return Regions(self._log.baseline.case if self._log.baseline else self._log.nominal)

    @property
    def is_swamped(self) -> bool:
        return self._leftovers >= _MOST_LEFTOVERS

    def examine(self, trial: Trial) -> None:
        self._log.mark_examined(trial)
        if self._is_known_already(trial):
            return
        reduced = self.investigate(trial)
        if reduced is not None and self._is_ordinary(trial):
            # A size whose only known fault is accepted stays open to new ones.
            names = {factor.name for factor in reduced.needed if factor.group == "dims"}
            about = [finding for finding in self._log.findings if names & set(finding.involved)]
            if not about or not all(finding.accepted for finding in about):
                self.regions.hit(trial.case, reduced.needed)

    def announce_early(self, trial: Trial) -> bool:
        """Finding a case that passes takes seconds, and what a failure needs can only be told after that."""
        log, reach = self._log, reach_of(self._log.rules, trial.case)
        # A saved warning is replayed here too, and may be about streams.
        triggers = tuple(filter(None, [probe_of(trial.case).trigger]))
        severity = severity_of(self._subject, log.settings, reach, triggers, accepted=bool(log.accepted))
        if is_news := trial.failed_badly and severity is Severity.FAIL:
            sizes = " ".join(f"{name}={size}" for name, size in trial.case.dims.items())
            self._executor.clock.announce(self._drafts.plain(trial, reach).title + (sizes and f" at {sizes}"))
        return is_news

    def examine_the_opening(self) -> None:
        """The saved failures that still fail, and the gradients if those failed at every size."""
        log = self._log
        backward = [trial for trial in log if trial.case.grads and not log.is_counted(trial.case)]
        for trial in [trial for trial in log.unexamined() if log.is_counted(trial.case)]:
            self.examine(trial)
        if log.settings.leads and not any(trial.is_right for trial in backward):
            # A stray access at one size must not hide wrong values at another.
            by_kind = [[each for each in backward if each.kind is kind] for kind in _BACKWARD_KINDS]
            for first, *_ in by_kind if all(by_kind) else ():
                self.investigate(first, keep_kind=True)

    def examine_the_rest(self) -> None:
        """The failures that came up on the way to a baseline, or while another was reduced."""
        log, has_baseline = self._log, self._log.baseline is not None
        while (waiting := log.unexamined()) and not self._executor.clock.interrupted:
            trial = waiting[0]
            reach = reach_of(log.rules, trial.case)
            severity = severity_of(self._subject, log.settings, reach, mild=trial.is_right)
            # However little time is left, a failure that has been seen must not end as a pass. Without a
            # baseline, one fault cannot be told from another.
            could_decide = severity is Severity.FAIL and not log.is_red
            if could_decide or (has_baseline and self._executor.clock.seconds_left > 0):
                self.examine(trial)
            log.mark_examined(trial)

    def investigate(self, trial: Trial, *, keep_kind: bool = False) -> Reduced | None:
        """Reports the failure, unless it is known. Returns what it needs, if it recurs."""
        executor, log = self._executor, self._log
        with executor.clock.during("shrinking"):
            if self._leftovers and executor.trial(trial.case, trial.budget, afresh=True).symptom is None:
                self._leftovers += 1
                return None
            reduced = self._pursue(trial, Reduction(Experiments(executor, trial), keep_kind))
            # Whatever this case met in its worker, a fault that is already known may have left it there.
            if reduced is None and log.has_state_fault:
                self._leftovers += 1
            elif reduced is None:
                if (after := after_earlier_case(executor, trial)) is not None:
                    reduced = self._pursue(after, Reduction(Experiments(executor, after, isolated=True)))
                if reduced is None:
                    self._report_flaky(trial)
        log.mark_examined(trial)
        return reduced

    def report_always(self, trial: Trial, **changes: Any) -> None:
        """A failure of the kernel as a whole, for which any case would do."""
        finding = replace(self._drafts.plain(trial, Reach.DECLARED), **changes)
        self._report(self._drafts.graded(finding, trial, mild=False))

    def _report(self, finding: Finding) -> None:
        if self._executor.clock.interrupted:
            finding = replace(finding, title=f"{finding.title} (not fully shrunk: the run was interrupted)")
        tensors = evidence.tensors_of(self._executor, finding.case)
        case = replace(finding.case, earlier=earlier_of(self._log.rules, finding.case))
        self._log.findings.append(finding := replace(finding, case=case, hashes=evidence.hashes_of(tensors)))
        self._emit(Found(finding, evidence.packed(tensors)))

    def _is_ordinary(self, trial: Trial) -> bool:
        return trial.failed_badly and reach_of(self._log.rules, trial.case) is not Reach.EXTREME

    def _is_known_already(self, trial: Trial) -> bool:
        """The quick test: the case fails with no more than what a known fault needs."""
        log, case = self._log, trial.case
        if not trial.failed_badly:
            is_known = trial.kind in self._mild_kinds
            self._mild_kinds.add(trial.kind)
            return is_known
        is_nearer = all(reach_of(log.rules, case).distance < each.reach.distance for each in log.findings)
        # An accepted fault must not swallow a new one, so there each failure is looked into.
        is_guarded = not log.is_red and any(finding.accepted for finding in log.findings)
        own = log.reached.only_failing(trial.trace)
        is_elsewhere = not own <= self._examined_lines
        self._examined_lines |= own
        if not self._is_ordinary(trial) or is_guarded or is_nearer or is_elsewhere:
            return False
        experiments = Experiments(self._executor, trial)
        for region in self.regions.around(case):
            alone = experiments.run(experiments.only(case, region.factors), trial.budget)
            if alone is not None and alone.failed_badly:
                log.mark_examined(alone)
                self.regions.hit(case, region.factors)
                return True
        return False

    def _pursue(self, trial: Trial, reduction: Reduction) -> Reduced | None:
        """None where the failure does not recur in a fresh worker."""
        executor, log, experiments = self._executor, self._log, reduction.experiments
        isolated = reduction.isolate(trial)
        draft = self._drafts.explained(isolated, explain(experiments, isolated))
        # A new fault must not be reduced to an accepted one.
        first = self._drafts.plain(trial, draft.reach)
        has_faded = is_larger(share_of(first), share_of(draft)) and not trial.case.values
        if draft.accepted and (has_faded or not has_same_symptom(draft, first)) and not reduction.keep_kind:
            return self._pursue(
                trial, replace(reduction, keep_kind=True, least_share=min(share_of(first) / ORDER, 1))
            )
        if self._is_repeat(draft):
            return isolated
        if not claim(log.settings, self._address, draft):
            log.findings.append(draft)
            return isolated
        if draft.severity is Severity.FAIL:
            executor.clock.announce(draft.title)
        if self._needs_fresh_worker(draft):
            executor.pool.prepare_spares()
        reduced = self._shrunk(isolated, draft, reduction)
        why = explain(experiments, reduced)
        afresh = self._needs_fresh_worker(self._drafts.explained(reduced, why))
        recurs = recurrence(executor, reduced.trial, afresh=afresh)
        if not recurs[0] and reduced.trial is not isolated.trial:
            reduced, why = isolated, explain(experiments, isolated)
            recurs = recurrence(executor, reduced.trial)
        if not recurs[0]:
            return None
        final = self._drafts.explained(reduced, why, recurs)
        if self._is_repeat(final):
            return isolated
        if final.severity is Severity.FAIL or final.accepted:
            final = self._locator.located(final, reduced.trial, why.passes_when.values())
        if experiments.is_out_of_time and not executor.clock.interrupted:
            final = replace(final, title=f"{final.title} (not fully shrunk: {OUT_OF_TIME})")
        self._report(final)
        # It may have shrunk into another fault that needs less. That one is known now, and can be avoided.
        has_slipped = set(reduced.needed) < set(isolated.needed)
        return self._pursue(isolated.trial, reduction) if has_slipped else isolated

    def _shrunk(self, isolated: Reduced, draft: Finding, reduction: Reduction) -> Reduced:
        log, baseline = self._log, reduction.experiments.baseline
        if log.settings.until_red and draft.severity is Severity.FAIL:
            return isolated
        reduction = replace(reduction, own_lines=self._locator.own_lines) if draft.own_lines else reduction
        own = [each for each in log.known if each.id == draft.id and misfit(log.rules, each.case) is None]
        if not draft.accepted and any(each.accepted for each in own):
            reduction = replace(reduction, keep_kind=True, least_share=min(share_of(draft) / ORDER**0.5, 1))
        # A saved case of this fault that still fails is already shrunk, and another would be clutter.
        alike = (
            each for each in own if has_same_symptom(each, draft) and (draft.accepted or not each.accepted)
        )
        reduced = next(filter(None, (reduction.adopt(isolated, each.case) for each in alike)), None)
        known = [factors_of(each, baseline) for each in (*log.findings, *log.accepted) if baseline]
        # A warning about a size may turn out to fail at a smaller one. Others are not worth a search's time.
        sizes = (isolated.trial.case.get(each) for each in isolated.needed if each.group == "dims")
        is_left = log.settings.budget is not None and draft.severity is Severity.WARN and not any(sizes)
        reduced = reduced or (isolated if is_left and baseline else reduction.shrink(isolated, known))
        # Nominal sizes are slow, and not worth it for what would only warn there too.
        mild = not reduced.trial.failed_badly
        at_best = severity_of(self._subject, log.settings, Reach.DECLARED, draft.triggers, mild=mild)
        return reduction.promote(reduced, only_small=at_best is Severity.WARN)

    def _is_repeat(self, finding: Finding) -> bool:
        return any(repeats(finding, known) for known in self._log.findings)

    def _needs_fresh_worker(self, draft: Finding) -> bool:
        """A CUDA context is too dear for a warning about streams, which nearly every pair file gets."""
        is_routine = draft.severity is Severity.WARN and draft.triggers == (Trigger.STREAM,)
        return not is_routine or self._log.has_state_fault

    def _report_flaky(self, trial: Trial) -> None:
        if trial.kind is Kind.ERROR:
            self._executor.ahead.give_up()
        may_be_disturbed = trial.kind is Kind.ERROR and self._executor.ahead.may_have_disturbed(trial)
        log, (again, runs) = self._log, recurrence(self._executor, trial)

        def draft(*, mild: bool) -> Finding:
            marks = [SEEN_ONCE] if mild else []
            plain = self._drafts.plain(trial, reach_of(log.rules, trial.case), (Trigger.SCHEDULE,), marks)
            plain = replace(plain, title=f"{plain.title} in some runs", recurs=(again + 1, runs + 1))
            return self._drafts.graded(plain, trial, mild=mild)

        # A one-off hang may be a busy machine, and an error an assistant's doing. Any one-off failure may
        # come from memory that an earlier fault corrupted. So the first of its kind only warns.
        has_excuse = trial.kind in (Kind.HANG, Kind.CRASH) or may_be_disturbed or log.is_red
        has_excuse |= any(known.kind is Kind.OUT_OF_BOUNDS for known in log.findings)
        warning = draft(mild=True)
        is_first = not any(known.id == warning.id for known in log.findings)
        if may_be_disturbed and not again and not is_first:
            # One race spoils several cases in a row, and those do not confirm each other.
            return
        is_doubtful = not again and has_excuse and is_first and claim(log.settings, self._address, warning)
        finding = warning if is_doubtful or not trial.failed_badly else draft(mild=False)
        if is_doubtful or not self._is_repeat(finding):
            self._report(finding)
