"""The executor: the only way to run anything. Each run is a trial, and each trial enters the log."""

from dataclasses import replace

from warpcheck.execution.ahead.lookahead import Lookahead
from warpcheck.execution.clock import Clock, Interrupted
from warpcheck.execution.comparison import Comparison
from warpcheck.execution.endless import unless_endless
from warpcheck.execution.log import Log
from warpcheck.execution.refusals import unless_handled
from warpcheck.execution.replicator import Replicator
from warpcheck.execution.sampler import Sampler, can_sample
from warpcheck.execution.seats import share_of_memory
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.inputs.reach import elements
from warpcheck.inputs.tensors import Call
from warpcheck.model.budget import HEAVY_INPUTS, LARGE, Budget
from warpcheck.model.case import INITIAL, Case
from warpcheck.model.errors import BrokenKernel
from warpcheck.model.probes.registry import program_of
from warpcheck.model.program import Program
from warpcheck.model.result import OUT_OF_MEMORY, TOO_LARGE
from warpcheck.model.trial import Status, Symptom, Traits, Trial
from warpcheck.model.vocabulary import Kind, Trigger
from warpcheck.oracle.expectations import Expectations

# From here on, making, sending and judging whole tensors takes seconds.
_REPLICATED_ELEMENTS = 2**22


def with_random_weights(log: Log, trial: Trial) -> Case | None:
    """Its case with other weights, where the initial ones hide something and others are not known to fail."""
    is_hidden = trial.is_blank and trial.can_vary and trial.case.weights == INITIAL
    are_faulty = any(finding.triggers == (Trigger.WEIGHTS,) for finding in log.findings)
    return replace(trial.case, weights="random") if is_hidden and not are_faulty else None


class Executor:
    def __init__(self, log: Log, expectations: Expectations, pool: WorkerPool, clock: Clock) -> None:
        self.log, self.expectations, self.pool, self.clock = log, expectations, pool, clock
        self._rules = log.rules
        self._comparison = Comparison(expectations, pool, clock, log.settings.device, log.note)
        self._replicator = Replicator(expectations)
        self._sampler = Sampler(log, expectations, pool, self._comparison, self._replicator)
        self.ahead = Lookahead(log, expectations, self._comparison, pool, clock)

    def run(self, program: Program, budget: Budget, *, afresh: bool = False) -> Trial:
        """`afresh` takes a new worker. Raises `BrokenKernel` where the kernel cannot be built."""
        self.clock.beat()
        self.clock.is_on_large_case = budget != self.log.ordinary or budget.inputs > HEAVY_INPUTS
        try:
            trial = self._unfit(program, budget) or self.ahead.foreseen(program, budget)
            if trial is None:
                if afresh:
                    self.pool.retire()
                trial = self._whole_or_replicated(program, budget)
                if OUT_OF_MEMORY in (trial.cause, trial.reason):
                    trial = self._with_more_room(program, budget) or trial
                trial = unless_endless(trial, self.log, self._sampler, self.trial)
                trial = unless_handled(trial, lambda case: self.trial(case, budget))
                if (
                    trial.status is Status.UNAFFORDABLE
                    and budget.may_sample
                    and can_sample(self._rules, program.case)
                ):
                    trial = self._sampler.run(program.case, budget)
        except Interrupted as interrupted:
            trial = Trial(Status.UNAFFORDABLE, str(interrupted), case=program.case, budget=budget)
        except BrokenKernel as error:
            if self.ahead.give_up():
                return self.run(program, budget, afresh=True)
            symptom = Symptom(Kind.ERROR, str(error))
            self.log.add(
                Trial(
                    Status.FAILED,
                    symptom=symptom,
                    case=program.case,
                    budget=budget,
                    traits=Traits(build_failed=True),
                )
            )
            raise
        # If the result proves nothing, try again with random weights.
        other = with_random_weights(self.log, trial) if trial.status is Status.VACUOUS else None
        if other is not None and self.trial(other, budget).is_right:
            trial = replace(trial, status=Status.PASSED, reason="")
        return self.log.add(replace(trial, ended=self.clock.now))

    def trial(
        self, case: Case, budget: Budget | None = None, *, again: bool = False, afresh: bool = False
    ) -> Trial:
        """The log's latest trial of this case. It runs only if there is none, or if that is asked for."""
        budget = budget or self.log.ordinary
        known = None if again or afresh else self.log.latest(case, budget)
        return known or self.run(program_of(self._rules, case), budget, afresh=afresh)

    def calls(self, case: Case) -> list[Call]:
        """The values that its program uses, its own first."""
        if self.clock.is_detached:
            return []
        return list(self._comparison.calls(program_of(self._rules, case), self.log.large).values())

    def reference_keeps_state(self, case: Case) -> bool:
        if self.clock.is_detached:
            return False
        # A huge case never exists in one piece outside the device.
        is_huge = elements(self._rules, case) > self.log.large.inputs
        planned = self._replicator.plan(case, self.log.large, case) if is_huge else None
        return self.expectations.keeps_state(planned[0] if planned else case, self.log.ordinary)

    def _unfit(self, program: Program, budget: Budget) -> Trial | None:
        """A skipped trial, where running the program would tell nothing about its own case."""
        skipped = Trial(Status.REJECTED, "the space rules it out", case=program.case, budget=budget)
        if not self._rules.admits(program.case):
            return skipped
        for case in program.others:
            alone = self.trial(case, budget)
            if alone.failed_badly or alone.status is Status.REFUSED:
                return replace(skipped, reason="the call before it does not pass by itself")
            if not alone.judged and alone.status is not Status.VACUOUS:
                return replace(skipped, status=alone.status, reason=alone.reason, cause=alone.cause)
        return None

    def _with_more_room(self, program: Program, budget: Budget) -> Trial | None:
        """None where nothing else could have held the memory that it lacked."""
        had_assistants = self.ahead.make_room()
        if self.log.settings.device == "cuda" and self.clock.is_on_large_case:
            with self._comparison.alone():
                return self._whole_or_replicated(program, budget)
        return self._whole_or_replicated(program, budget) if had_assistants else None

    def _whole_or_replicated(self, program: Program, budget: Budget) -> Trial:
        case, size = program.case, elements(self._rules, program.case)
        if size > budget.inputs or (size > LARGE["cuda"].inputs and share_of_memory(size) > 1):
            too_large = Trial(Status.UNAFFORDABLE, TOO_LARGE, case=case, budget=budget)
            return self._replicated(case, budget, strict=False) or too_large
        # The baseline runs whole, since its cost decides what the cases around it may cost.
        is_slow = self.log.baseline is not None and size > max(_REPLICATED_ELEMENTS, self.log.ordinary.inputs)
        replicated = self._replicated(case, budget, strict=True) if is_slow else None
        # Wrong values are judged again on whole tensors, which is how a saved case replays.
        if replicated is not None and (
            replicated.passed or (replicated.shapes and not replicated.has_outputs)
        ):
            return replicated
        prepared = self.ahead.prepared(program, budget)
        whole = self._comparison.run(program, budget, case, prepared=prepared)
        self.ahead.learn_from(whole, prepared)
        if replicated is not None and not whole.judged:
            return replicated
        if whole.reason == TOO_LARGE:
            return self._replicated(case, budget, strict=False) or whole
        if whole.passed and replicated is not None and replicated.failed_badly:
            # What goes wrong only now and then is no effect of the repeated values.
            again = self._replicated(case, budget, strict=True)
            return replicated if again is not None and again.passed else whole
        return whole

    def _replicated(self, case: Case, budget: Budget, *, strict: bool) -> Trial | None:
        small = self.log.baseline.case if self.log.baseline else None
        planned = self._replicator.plan(case, budget, small, strict=strict) if budget.may_replicate else None
        if planned is None:
            return None
        pattern, replication = planned
        return self._comparison.run(program_of(self._rules, pattern), budget, case, replication)
