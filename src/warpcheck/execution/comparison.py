"""Runs one program through the reference and the kernel, and compares what they give."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace

import torch

from warpcheck.execution.clock import Clock, Interrupted
from warpcheck.execution.job import Job, Replication, Reply
from warpcheck.execution.preparation import Preparation
from warpcheck.execution.reference_side import (
    NOT_ACCEPTED,
    NOT_MADE,
    EndedEarly,
    ReferenceSide,
)
from warpcheck.execution.replies import outcome_of, trouble_in
from warpcheck.execution.seats import SEATS, seats_for, take_seats
from warpcheck.execution.sending import compacted, sendable
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.inputs.modules import buffers_of
from warpcheck.inputs.reach import elements, reach_of
from warpcheck.inputs.tensors import Call
from warpcheck.model.budget import HEAVY_INPUTS, LARGE, ORDINARY, Budget
from warpcheck.model.case import Case
from warpcheck.model.errors import BrokenKernel
from warpcheck.model.program import Build, Program
from warpcheck.model.result import OUT_OF_MEMORY
from warpcheck.model.trial import Outcome, Status, Trial
from warpcheck.model.vocabulary import Reach
from warpcheck.oracle.exhaustion import is_out_of_memory
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.following import Expected, calls_of
from warpcheck.oracle.reference import Weights

# A right kernel may need long for more than this on the emulator.
_SMALL_INPUTS, _SMALL_WORK = 2**15, 2**21
_RACE_SLOWDOWN = 8
# Each run of the reference copies them, so these are worth a collection.
_MANY_WEIGHTS = 2**25
# A property's pieces together are no more work than this many calls.
_MOST_WHOLE_CALLS = 5


class Comparison:
    def __init__(
        self,
        expectations: Expectations,
        pool: WorkerPool,
        clock: Clock,
        device: str,
        note: Callable[[str], None],
    ) -> None:
        self._expectations, self._pool, self._clock, self._device = expectations, pool, clock, device
        self._rules, self._note = expectations.rules, note
        self._reference = ReferenceSide(expectations, note)
        self._constructions: dict[str, Weights] = {}
        self._unlike: frozenset[str] = frozenset()
        self._is_seated = False
        self.latest_weights = Weights()

    def run(
        self,
        program: Program,
        budget: Budget,
        case: Case,
        replication: Replication | None = None,
        answered: Callable[[Expected], Reply] | None = None,
        prepared: Preparation | None = None,
    ) -> Trial:
        """With a `replication`, the program is that of the pattern which stands for `case`.

        `answered` gives the reply of a kernel that has run already.
        """
        reply, cost = None, None
        is_heavy, inputs = elements(self._rules, program.case) > HEAVY_INPUTS, elements(self._rules, case)

        def compare(prepared: Preparation | None) -> Outcome:
            nonlocal reply, cost
            weights, draws = self._weights(program, budget), self._expectations.draws_random_numbers
            if prepared and (prepared.weights, prepared.draws_random_numbers) != (weights, draws):
                prepared = None
            if prepared:
                expected = self._reference.adopt(prepared)
            else:
                expected = self._reference.expect(program, budget, case, weights)
            job, cost = self._job(program, budget, expected, replication), expected.main.cost
            reply = prepared.standing_reply if prepared and not self._pool.is_fresh else None
            if answered:
                with self._reference.errors(NOT_ACCEPTED):
                    reply = answered(expected)
            elif reply is None:
                # Of a replicated case, only the kernel has the whole.
                with self._seated(self._seats_for(inputs) if inputs > LARGE["cuda"].inputs else 0):
                    reply = self._ask(job, budget, expected.main.runs.prepare_native)
            outcome = (prepared and prepared.outcome_of(reply)) or self._judge(job, reply, expected, case)
            if outcome.note:
                self._note(outcome.note)
            return outcome

        with self._seated(self._seats_for(inputs) if is_heavy else 0):
            try:
                outcome = compare(prepared)
            except EndedEarly as ended:
                outcome, reply = ended.outcome, ended.reply or reply
            except (MemoryError, RuntimeError) as error:
                outcome = _unaffordable(error)
            if is_heavy or (cost and cost.weights > _MANY_WEIGHTS):
                # A traceback or a user's module may hold tensors in a cycle.
                gc.collect()
        if self._device == "cuda" and not _is_light(cost):
            _give_back_memory()
        trial = Trial(**vars(outcome), case=case, budget=budget, cost=cost)
        if reply is None:
            return trial
        return replace(
            trial,
            seconds=reply.seconds,
            worker=reply.worker,
            lost_worker=self._pool.is_fresh,
            has_outputs=bool(reply.answers),
            can_vary=reply.weights.can_vary,
            traits=reply.traits,
            trace=reply.trace,
        )

    def rehearse(self, program: Program, budget: Budget, expected: Expected) -> tuple[Reply, Outcome]:
        """The kernel's half of `run`, for an assistant."""
        reply = self._ask(job := self._job(program, budget, expected, None), budget)
        return reply, self._judge(job, reply, expected, program.case)

    def calls(self, program: Program, budget: Budget) -> dict[str, Call]:
        """None of them where they cannot be made."""
        try:
            weights = self._weights(program, budget)
            with self._reference.errors(NOT_MADE):
                return calls_of(program, self._expectations, budget, weights)
        except (EndedEarly, Interrupted, BrokenKernel):
            return {}

    def _job(
        self, program: Program, budget: Budget, expected: Expected, replication: Replication | None
    ) -> Job:
        pieces = expected.main.call.pieces
        calls = max(len(expected.calls), len(expected.judged), min(1 + len(pieces), _MOST_WHOLE_CALLS))
        conditions = replace(program.conditions, effort=budget.effort * calls)
        parts = (reach_of(self._rules, piece.case) for piece in pieces if piece.case)
        may_refuse = program.may_refuse or any(reach is not Reach.DECLARED for reach in parts)
        sent = {key: sendable(call) for key, call in expected.calls.items()}
        # Otherwise the worker compares its arguments with those that it was sent.
        if expected.main.has_reference and replication is None:
            sent = {key: compacted(call) for key, call in sent.items()}
        return Job(
            program=replace(program, conditions=conditions, may_refuse=may_refuse),
            calls=sent,
            writable=expected.writable,
            results_in_place=expected.main.runs.results_in_place
            if expected.main.has_reference
            else self._expectations.may_hold_results,
            has_reference=expected.main.has_reference,
            buffers=expected.buffers,
            states=expected.states,
            optional_gradients=self._expectations.optional_gradients,
            casts_outputs=self._rules.casts_outputs,
            fix_randomness=self._expectations.draws_random_numbers,
            replication=replication,
        )

    def _judge(self, job: Job, reply: Reply, expected: Expected, case: Case) -> Outcome:
        with self._reference.errors(NOT_ACCEPTED):
            for each in expected.judged.values():
                each.runs.native()
        cost, reach = expected.main.cost, self._reference.reach(job.program, case)
        if self._device == "cuda":
            slow_is_hung = reach is not Reach.EXTREME or (
                cost.inputs <= _SMALL_INPUTS and not job.replication
            )
        else:
            slow_is_hung = cost.inputs <= _SMALL_INPUTS and cost.reference.elements <= _SMALL_WORK
        try:
            return outcome_of(
                reply, job, expected, reach, slow_is_hung=slow_is_hung, is_emulated=self._device == "emulator"
            )
        except (MemoryError, RuntimeError) as error:
            return _unaffordable(error)

    def _ask(self, job: Job, budget: Budget, meanwhile: Callable[[], None] = lambda: None) -> Reply:
        # The emulator's step budget ends a slow kernel, and the clock must not get there first.
        conditions = job.program.conditions
        slowdown = conditions.effort * (_RACE_SLOWDOWN if conditions.find_races else 1)
        seconds = max(budget.seconds, 2 * slowdown) if self._device == "emulator" else budget.seconds
        if self._is_seated:
            # The reference's float64 copies are gone, and the kernel needs their room.
            _give_back_memory()
            job = replace(job, hands_back_memory=True)
        reply = self._pool.run(job, seconds, meanwhile)
        for note in reply.notes:
            self._note(note)
        return reply

    def _weights(self, program: Program, budget: Budget) -> dict[str, Weights]:
        cases = self._reference.cases_about_weights(program, budget)
        return {case.key: self._construct(case, budget) for case in cases}

    def _construct(self, case: Case, budget: Budget) -> Weights:
        """Only the worker can build the kernel, and so tell which weights it has."""
        with self._reference.errors(NOT_MADE):
            self._expectations.calls.model(case, budget)
            init = self._rules.init_arguments(case)
        if repr(init) not in self._constructions:
            call = sendable(
                Call(case=case, init=init, arguments={}, layouts={}, signature=self._rules.signature)
            )
            reply = self._ask(
                Job(program=Program(case=case, steps=(Build(case),)), calls={case.key: call}), budget
            )
            if (trouble := trouble_in(reply, reach_of(self._rules, case), True, False)) is not None:
                raise EndedEarly(trouble, reply)
            shared, can_vary, buffers = reply.weights
            # Where a buffer's axes happen to be equal, their other order does not show.
            self._unlike |= (shared - buffers) & buffers_of(
                self._expectations.calls.model(case, budget)
            ).keys()
            self._constructions[repr(init)] = Weights(shared, can_vary - self._unlike, buffers - self._unlike)
        self.latest_weights = self._constructions[repr(init)]
        return self.latest_weights

    def alone(self) -> AbstractContextManager[None]:
        """Inside, no other check runs a large case."""
        return self._seated(SEATS)

    def _seats_for(self, inputs: int) -> int:
        return seats_for(inputs) if self._device == "cuda" else 0

    @contextmanager
    def _seated(self, count: int) -> Iterator[None]:
        """Its memory is handed back before the seats are."""
        if not count or self._is_seated:
            yield
            return
        with take_seats(count, self._clock.wait):
            self._is_seated = True
            try:
                yield
            finally:
                self._is_seated = False
                _give_back_memory()


def _unaffordable(error: Exception) -> Outcome:
    """Raises the error again, unless memory has run out."""
    if not is_out_of_memory(error):
        raise error
    return Outcome(Status.UNAFFORDABLE, OUT_OF_MEMORY)


def _give_back_memory() -> None:
    # After a reference's device-side assert every CUDA call raises. Its case says so, and small ones go on.
    with suppress(RuntimeError):
        torch.cuda.empty_cache()


def _is_light(cost: Budget | None) -> bool:
    """A reference that was stopped has no cost to show, and may have taken any amount of memory."""
    return (
        cost is not None
        and cost.inputs + cost.weights <= ORDINARY.weights
        and cost.reference.elements <= ORDINARY.reference.elements
    )
