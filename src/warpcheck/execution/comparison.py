"""Runs one program through the reference and the kernel, and compares what they give."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from filelock import FileLock

from warpcheck.execution.ahead.orders import Order
from warpcheck.execution.clock import Clock, Interrupted
from warpcheck.execution.job import Job, Repeated, Replication, Reply, Unsendable
from warpcheck.execution.preparation import Preparation
from warpcheck.execution.replies import outcome_of, trouble_in
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.formats.running import describe
from warpcheck.inputs.modules import buffers_of
from warpcheck.inputs.reach import domain_of, elements, is_extreme, reach_of, tensor_sizes
from warpcheck.inputs.sentinels import PADDING
from warpcheck.inputs.tensors import Call
from warpcheck.model.budget import LARGE, ORDINARY, Budget
from warpcheck.model.case import INITIAL, Case
from warpcheck.model.errors import BrokenKernel
from warpcheck.model.program import Build, Program
from warpcheck.model.result import OUT_OF_MEMORY, TOO_LARGE
from warpcheck.model.trial import Outcome, Status, Trial
from warpcheck.model.vocabulary import Reach
from warpcheck.oracle.consent import NotHandled
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.following import Expected, calls_of, cases_about_weights, follow
from warpcheck.oracle.reference import Weights
from warpcheck.oracle.relations import holds_for_reference
from warpcheck.oracle.watch import TooCostly
from warpcheck.store.files import lock_path

NOT_FINITE = "the reference gives NaN"
_NOT_ACCEPTED = "the reference does not accept the case"
_NOT_MADE = "its inputs or its module cannot be made at these sizes"
# A right kernel may need long for more than this on the emulator.
_SMALL_INPUTS, _SMALL_WORK = 2**15, 2**21
_RACE_SLOWDOWN = 8
# A property's pieces together are no more work than this many calls.
_MOST_WHOLE_CALLS = 5
# The float64 runs of a case this large take a good part of a GPU's memory.
_HEAVY_ELEMENTS = 2**27


class _EndedEarly(Exception):
    def __init__(self, outcome: Outcome, reply: Reply | None = None) -> None:
        self.outcome, self.reply = outcome, reply


class _OutOfMemory(_EndedEarly):
    """Unlike the other endings, it might not come about in another process."""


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
        self._constructions: dict[str, Weights] = {}
        self._unlike: frozenset[str] = frozenset()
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
        is_heavy = elements(self._rules, program.case) > _HEAVY_ELEMENTS
        is_huge = not is_heavy and elements(self._rules, case) > LARGE[self._device].inputs
        try:
            with self._whole_gpu(is_heavy):
                weights, draws = self._weights(program, budget), self._expectations.draws_random_numbers
                if prepared and (prepared.weights, prepared.draws_random_numbers) != (weights, draws):
                    prepared = None
                expected = self._adopt(prepared) if prepared else self._expect(program, budget, case, weights)
                job, cost = self._job(program, budget, expected, replication), expected.main.cost
                reply = prepared.standing_reply if prepared and not self._pool.is_fresh else None
                if answered:
                    with self._reference_errors(_NOT_ACCEPTED):
                        reply = answered(expected)
                elif reply is None:
                    with self._whole_gpu(is_huge):
                        reply = self._ask(job, budget, expected.main.runs.prepare_native)
                outcome = (prepared and prepared.outcome_of(reply)) or self._judge(job, reply, expected, case)
                del expected, job
                if outcome.note:
                    self._note(outcome.note)
        except _EndedEarly as ended:
            outcome, reply = ended.outcome, ended.reply or reply
        if self._device == "cuda" and cost is not None and cost.inputs + cost.weights > ORDINARY.weights:
            torch.cuda.empty_cache()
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

    def prepare(self, program: Program, order: Order) -> Preparation | None:
        """In an assistant. None where the searcher had better do it all."""
        expectations, budget, notes = self._expectations, order.budget, list[str]()
        expectations.draws_random_numbers, self._note = order.draws_random_numbers, notes.append
        expectations.notes.clear()
        try:
            with self._reference_errors(_NOT_MADE):
                cases = cases_about_weights(program, expectations, budget)
        except _EndedEarly:
            return None
        weights, reply, outcome = {case.key: order.weights for case in cases}, None, None
        expected: Expected | Outcome
        try:
            expected = self._expect(program, budget, program.case, weights)
        except _OutOfMemory:
            return None
        except _EndedEarly as ended:
            expected = ended.outcome
        own_notes = tuple(notes)
        if isinstance(expected, Expected):
            try:
                for each in expected.judged.values():
                    each.runs.native()
            except Exception:
                return None
            if order.runs_kernel and program.worker != "sanitizer":
                reply = self._ask(job := self._job(program, budget, expected, None), budget)
                outcome = self._judge(job, reply, expected, program.case)
        return (
            Preparation(
                weights=weights,
                draws_random_numbers=order.draws_random_numbers,
                expected=expected,
                notes=own_notes,
                reference_notes=tuple(expectations.notes),
                reply=reply,
                outcome=outcome,
            )
            if expectations.draws_random_numbers == order.draws_random_numbers
            else None
        )

    def _adopt(self, prepared: Preparation) -> Expected:
        self._expectations.notes |= dict.fromkeys(prepared.reference_notes)
        for note in prepared.notes:
            self._note(note)
        if isinstance(prepared.expected, Outcome):
            raise _EndedEarly(prepared.expected)
        return prepared.expected

    def calls(self, program: Program, budget: Budget) -> dict[str, Call]:
        """None of them where they cannot be made."""
        try:
            weights = self._weights(program, budget)
            with self._reference_errors(_NOT_MADE):
                return calls_of(program, self._expectations, budget, weights)
        except (_EndedEarly, Interrupted, BrokenKernel):
            return {}

    def _expect(self, program: Program, budget: Budget, case: Case, weights: dict[str, Weights]) -> Expected:
        matched = weights.get(program.case.key, Weights()).buffers
        if program.case != case:
            # What a pattern leaves in a buffer says nothing about the whole.
            weights = {key: each._replace(buffers=frozenset()) for key, each in weights.items()}
        if (case.weights != INITIAL or program.changes_weights) and not weights[program.case.key].can_vary:
            raise _EndedEarly(Outcome(Status.REJECTED, "the two sides share no weights to vary"))
        with self._reference_errors(_NOT_MADE):
            calls = calls_of(program, self._expectations, budget, weights)
        with self._reference_errors(_NOT_ACCEPTED):
            expected = follow(program, calls, self._expectations, budget, weights)
        for name in sorted(expected.main.runs.updated_buffers - matched):
            self._note(
                f"the reference updates `{name}`, and no buffer of the kernel's is surely the same: "
                "only its effect on later calls is checked"
            )
        truth = expected.main.runs.truth.values()
        if not self._has_odd_values(case) and any(out.isnan().any() for out in truth):
            raise _EndedEarly(Outcome(Status.REJECTED, NOT_FINITE))
        if (
            (pieces := expected.main.call.pieces)
            and expected.main.has_reference
            and not pieces[0].has_backward
        ):
            with self._reference_errors("the reference does not accept the property's calls"):
                if not holds_for_reference(
                    self._expectations.on_pieces(expected.main, budget), expected.main
                ):
                    raise NotHandled("the reference does not have the property there")
        is_ordinary = self._reach(program, case) is not Reach.EXTREME and expected.main.has_reference
        if is_ordinary and 0 not in tensor_sizes(self._rules, case) and not any(out.numel() for out in truth):
            # Ordinary sizes can still crop everything away, and an empty tensor is an extreme.
            raise _EndedEarly(Outcome(Status.REJECTED, "the reference's output is empty"))
        return expected

    def _job(
        self, program: Program, budget: Budget, expected: Expected, replication: Replication | None
    ) -> Job:
        pieces = expected.main.call.pieces
        calls = max(len(expected.calls), len(expected.judged), min(1 + len(pieces), _MOST_WHOLE_CALLS))
        conditions = replace(program.conditions, effort=budget.effort * calls)
        parts = (reach_of(self._rules, piece.case) for piece in pieces if piece.case)
        may_refuse = program.may_refuse or any(reach is not Reach.DECLARED for reach in parts)
        return Job(
            program=replace(program, conditions=conditions, may_refuse=may_refuse),
            calls={key: sendable(call) for key, call in expected.calls.items()},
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
        with self._reference_errors(_NOT_ACCEPTED):
            for each in expected.judged.values():
                each.runs.native()
        cost, reach = expected.main.cost, self._reach(job.program, case)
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
            if not _is_out_of_memory(error):
                raise
            return Outcome(Status.UNAFFORDABLE, OUT_OF_MEMORY)

    def _ask(self, job: Job, budget: Budget, meanwhile: Callable[[], None] = lambda: None) -> Reply:
        # The emulator's step budget ends a slow kernel, and the clock must not get there first.
        conditions = job.program.conditions
        slowdown = conditions.effort * (_RACE_SLOWDOWN if conditions.find_races else 1)
        seconds = max(budget.seconds, 2 * slowdown) if self._device == "emulator" else budget.seconds
        reply = self._pool.run(job, seconds, meanwhile)
        for note in reply.notes:
            self._note(note)
        return reply

    def _weights(self, program: Program, budget: Budget) -> dict[str, Weights]:
        with self._reference_errors(_NOT_MADE):
            cases = cases_about_weights(program, self._expectations, budget)
        return {case.key: self._construct(case, budget) for case in cases}

    def _construct(self, case: Case, budget: Budget) -> Weights:
        """Only the worker can build the kernel, and so tell which weights it has."""
        with self._reference_errors(_NOT_MADE):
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
                raise _EndedEarly(trouble, reply)
            shared, can_vary, buffers = reply.weights
            # Where a buffer's axes happen to be equal, their other order does not show.
            self._unlike |= (shared - buffers) & buffers_of(
                self._expectations.calls.model(case, budget)
            ).keys()
            self._constructions[repr(init)] = Weights(shared, can_vary - self._unlike, buffers - self._unlike)
        self.latest_weights = self._constructions[repr(init)]
        return self.latest_weights

    def _reach(self, program: Program, case: Case) -> Reach:
        reaches = (reach_of(self._rules, each) for each in (case, *program.others))
        return max(reaches, key=lambda reach: reach.distance)

    def _has_odd_values(self, case: Case) -> bool:
        is_padded = bool(PADDING.keys() & case.values.values())
        return is_padded or any(
            is_extreme(domain_of(self._rules, name), each) for name, each in case.values.items()
        )

    @contextmanager
    def _reference_errors(self, cause: str) -> Iterator[None]:
        try:
            yield
        except NotHandled as refusal:
            raise _EndedEarly(Outcome(Status.REJECTED, str(refusal))) from None
        except (Exception, SystemExit, TooCostly) as error:
            if isinstance(error, TooCostly) or _is_out_of_memory(error):
                ending = _EndedEarly if isinstance(error, TooCostly) else _OutOfMemory
                raise ending(Outcome(Status.UNAFFORDABLE, TOO_LARGE)) from None
            reason = describe(error, self._expectations.file)
            raise _EndedEarly(Outcome(Status.REJECTED, reason, cause)) from None

    @contextmanager
    def _whole_gpu(self, is_needed: bool) -> Iterator[None]:
        """Huge cases take turns across the machine, and hand their memory back at once."""
        if not is_needed or self._device != "cuda":
            yield
            return
        lock = FileLock(lock_path("huge-case"))
        self._clock.wait_for(lock)
        try:
            yield
        finally:
            self._pool.retire()
            torch.cuda.empty_cache()
            lock.release()


def _is_out_of_memory(error: BaseException) -> bool:
    """torch has no one type for it: opening a context and the CPU's allocator raise `RuntimeError`."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        words in str(error) for words in ("allocate memory", "out of memory")
    )


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (
        bool,
        int,
        float,
        str,
        torch.dtype,
        torch.Size,
        torch.Tensor,
        Repeated,
    )


def sendable(call: Call) -> Call:
    arguments = {name: value if _is_plain(value) else Unsendable() for name, value in call.arguments.items()}
    pieces = tuple(
        replace(each, arguments={name: value for name, value in each.arguments.items() if _is_plain(value)})
        for each in call.pieces
    )
    return replace(call, arguments=arguments, init=call.init if _is_plain(call.init) else None, pieces=pieces)
