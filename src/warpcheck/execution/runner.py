"""Runs one case through the reference and the kernel."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch
from filelock import FileLock

from warpcheck.execution.clock import Clock, Interrupted
from warpcheck.execution.job import Job, Replication, Reply, Unsendable
from warpcheck.execution.probes.registry import earlier_of, probe_of
from warpcheck.execution.replicator import Replicator
from warpcheck.execution.replies import outcome_of, trouble_in
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.formats.running import describe
from warpcheck.inputs.call import Call
from warpcheck.inputs.families import families_of
from warpcheck.inputs.reach import domain_of, reach_of, tensor_sizes
from warpcheck.inputs.weights import INITIAL
from warpcheck.model.budget import LARGE, ORDINARY, Budget
from warpcheck.model.case import UPSTREAM, WEIGHTS, Case
from warpcheck.model.json import from_json
from warpcheck.model.outcome import Outcome, Status
from warpcheck.model.tally import OUT_OF_MEMORY
from warpcheck.model.vocabulary import Reach
from warpcheck.oracle.expectations import Expectation, Expectations
from warpcheck.oracle.watch import TooCostly
from warpcheck.store.files import lock_path

TOO_LARGE = "too large for this device"
NOT_FINITE = "the reference gives NaN"
# A right kernel may need long for more than this on the emulator.
_SMALL_INPUTS, _SMALL_WORK = 2**15, 2**21
_REMEMBERED_OUTCOMES = 4096
_RACE_SLOWDOWN = 8
# The float64 runs of a case this large take a good part of a GPU's memory.
_HEAVY_ELEMENTS = 2**27
# From here on, making, sending and judging whole tensors takes seconds.
_REPLICATED_ELEMENTS = 2**22


class _Skip(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Runner:
    def __init__(self, expectations: Expectations, pool: WorkerPool, clock: Clock, device: str) -> None:
        self.expectations, self.pool, self.clock, self.device = expectations, pool, clock, device
        self.rules = expectations.rules
        self.replicator = Replicator(expectations)
        self.ordinary, self.large = ORDINARY, LARGE[device]
        self.last_reply = Reply()
        self.last_cost = ORDINARY
        self.history: list[Case] = []
        """The first case that the present worker ran, and the two latest."""
        self.configurations = 1
        self.uses_triton = False
        self.has_launched = False
        self.has_known_fault: Callable[[Case], bool] = lambda case: False
        self._outcomes: dict[tuple[str, Budget], Outcome] = {}
        self._matchings: dict[str, Reply] = {}

    def run(self, case: Case, budget: Budget | None = None, *, again: bool = False) -> Outcome:
        key = (case.key, budget or self.ordinary)
        if again or key not in self._outcomes:
            self.clock.beat()
            try:
                self._outcomes[key] = self._backed_up(case, self._run(case, key[1]), key[1])
            except Interrupted:
                self._outcomes[key] = Outcome(Status.UNAFFORDABLE, "the run was interrupted")
            if len(self._outcomes) > _REMEMBERED_OUTCOMES:
                del self._outcomes[next(iter(self._outcomes))]
        return self._outcomes[key]

    def twin_of(self, case: Case, outcome: Outcome, budget: Budget) -> Case | None:
        """The case with other weights, where the initial ones hide something, as a gate of zeros does."""
        if not outcome.is_blank or case.weights != INITIAL:
            return None
        twin = replace(case, weights="random")
        return twin if not self.has_known_fault(twin) and self.varied_weights(case, budget) else None

    def run_afresh(self, case: Case, budget: Budget | None = None) -> Outcome:
        """In a worker that has run nothing else."""
        if (earlier := earlier_of(case)) is not None:
            self.run(earlier, budget)
        self.pool.retire()
        return self.run(case, budget, again=True)

    def known_status(self, case: Case, budget: Budget) -> Status | None:
        outcome = self._outcomes.get((case.key, budget))
        return None if outcome is None else outcome.status

    def cases_with(self, statuses: Collection[Status]) -> list[tuple[Case, Budget]]:
        """Among the cases that it remembers, in the order in which they first ran."""
        found = (key for key, outcome in self._outcomes.items() if outcome.status in statuses)
        cases = [(from_json(Case, json.loads(key)), budget) for key, budget in found]
        # A key sorts the sizes by name, and a probe picks among them in the space's order.
        return [
            (replace(case, dims={n: case.dims[n] for n in self.rules.dims}), limit) for case, limit in cases
        ]

    def failures(self) -> dict[tuple[str, Budget], Outcome]:
        return {key: outcome for key, outcome in self._outcomes.items() if outcome.symptom is not None}

    def remember(self, outcomes: dict[tuple[str, Budget], Outcome]) -> None:
        self._outcomes |= outcomes

    def elements(self, case: Case) -> int:
        return sum(tensor_sizes(self.rules, case))

    def was_large(self, case: Case) -> bool:
        """Of the case that has just run. A network is slow however small its input."""
        cost, usual = self.last_cost, self.ordinary
        return (
            self.elements(case) > usual.inputs
            or cost.weights > usual.weights
            or cost.reference.elements > usual.reference.elements
        )

    def varied_weights(self, case: Case, budget: Budget) -> frozenset[str]:
        with suppress(_Skip, Interrupted):
            return self._matching(case, budget).can_vary
        return frozenset()

    def _backed_up(self, case: Case, outcome: Outcome, budget: Budget) -> Outcome:
        """A case that proves nothing by itself passes where its twin is right."""
        twin = self.twin_of(case, outcome, budget) if outcome.status is Status.VACUOUS else None
        if twin is not None and (seen := self.run(twin, budget)).judged and not seen.failed_badly:
            return replace(outcome, status=Status.PASSED, reason="")
        return outcome

    def _run(self, case: Case, budget: Budget) -> Outcome:
        if not self.rules.allows(case.dims, case.choices):
            return Outcome(Status.REJECTED, "the space rules it out")
        elements = self.elements(case)
        fits = elements <= budget.inputs
        # The baseline runs whole, since its cost decides what the cases around it may cost.
        is_slow = self.replicator.small is not None and elements > max(
            _REPLICATED_ELEMENTS, self.ordinary.inputs
        )
        replicated = self._replicated(case, budget, strict=True) if fits and is_slow else None
        if replicated is not None and (
            replicated.passed or (replicated.shapes and not self.last_reply.attempts)
        ):
            return replicated
        # Wrong values are judged again on whole tensors, which is how a saved case replays.
        whole = self._whole(case, budget) if fits else Outcome(Status.UNAFFORDABLE, TOO_LARGE)
        if whole.reason == TOO_LARGE:
            return replicated or self._replicated(case, budget, strict=False) or whole
        if whole.passed and replicated is not None and replicated.failed_badly:
            # What goes wrong only now and then is no effect of the repeated values.
            again = self._replicated(case, budget, strict=True)
            return replicated if again is not None and again.passed else whole
        return whole

    def _replicated(self, case: Case, budget: Budget, *, strict: bool) -> Outcome | None:
        planned = self.replicator.plan(case, budget, strict=strict) if budget.may_replicate else None
        return None if planned is None else self._judge_in_turn(case, *planned, budget)

    def _whole(self, case: Case, budget: Budget) -> Outcome:
        earlier = earlier_of(case)
        if earlier is not None and not _gives_right_values(self.run(earlier, budget)):
            return Outcome(Status.REJECTED, "the call before it does not pass by itself")
        return self._judge_in_turn(case, case, None, budget)

    def _judge_in_turn(
        self, case: Case, block: Case, replication: Replication | None, budget: Budget
    ) -> Outcome:
        try:
            with self._whole_gpu(self.elements(block) > _HEAVY_ELEMENTS):
                return self._judge(case, block, replication, budget)
        except _Skip as skip:
            return skip.outcome

    def _judge(self, case: Case, block: Case, replication: Replication | None, budget: Budget) -> Outcome:
        earlier = earlier_of(case)
        reach = reach_of(self.rules, replace(case, earlier=earlier))
        expected, job = self._prepare(block, earlier, replication, budget)
        is_ordinary = reach is not Reach.EXTREME and 0 not in tensor_sizes(self.rules, case)
        if is_ordinary and not any(truth.numel() for truth in expected.runs.truth.values()):
            # Ordinary sizes can still crop everything away, and an empty tensor is an extreme.
            return Outcome(Status.REJECTED, "the reference's output is empty")
        with self._whole_gpu(
            self.elements(block) <= _HEAVY_ELEMENTS and self.elements(case) > self.large.inputs
        ):
            reply = self._ask(job, budget, expected.runs.prepare_native)
        with self._reference_errors():
            expected.runs.native()
        cost = self.last_cost = expected.cost
        if self.device == "cuda":
            slow_is_hung = reach is not Reach.EXTREME or (cost.inputs <= _SMALL_INPUTS and not replication)
        else:
            slow_is_hung = cost.inputs <= _SMALL_INPUTS and cost.reference.elements <= _SMALL_WORK
        try:
            return outcome_of(
                reply, expected, reach, slow_is_hung=slow_is_hung, is_emulated=self.device == "emulator"
            )
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
            return Outcome(Status.UNAFFORDABLE, OUT_OF_MEMORY)
        finally:
            if self.device == "cuda" and cost.inputs + cost.weights > ORDINARY.weights:
                del expected
                torch.cuda.empty_cache()

    def _prepare(
        self, case: Case, earlier: Case | None, replication: Replication | None, budget: Budget
    ) -> tuple[Expectation, Job]:
        probe, target = probe_of(case), self.expectations.target
        sets_weights = case.weights != INITIAL or probe.needs == "weights"
        matching = self._matching(case, budget) if sets_weights or WEIGHTS in case.grads else Reply()
        varied = matching.can_vary if sets_weights else frozenset()
        if sets_weights and not varied:
            raise _Skip(Outcome(Status.REJECTED, "the two sides share no weights to vary"))
        with self._reference_errors():
            call = self.expectations.call(case, budget, varied)
            expected = self.expectations.expect(call, budget, matching.shared, lazy=True)
            if not self._has_odd_values(case) and any(t.isnan().any() for t in expected.runs.truth.values()):
                raise _Skip(Outcome(Status.REJECTED, NOT_FINITE))
            first = None
            if earlier is not None:
                first = self.expectations.call(
                    earlier, budget, varied if probe.needs == "weights" else frozenset()
                )
                if earlier.grads:
                    first = self.expectations.expect(first, budget, matching.shared).call
        scratch = {name for name, part in self.rules.tensors.items() if part.scratch}
        return expected, Job(
            call=_sendable(expected.call),
            earlier=first and _sendable(first),
            conditions=replace(probe.conditions(case), effort=budget.effort * (1 if earlier is None else 2)),
            writable=frozenset(
                scratch | expected.runs.written | ({UPSTREAM} if target.scratch_upstream else set())
            ),
            fix_randomness=self.expectations.draws_random_numbers,
            replication=replication,
        )

    def _ask(self, job: Job, budget: Budget, meanwhile: Callable[[], None] = lambda: None) -> Reply:
        case = job.call.case
        self.history = (
            [case] if self.pool.is_fresh or not self.history else [self.history[0], self.history[-1], case]
        )
        # The emulator's step budget ends a slow kernel, and the clock must not get there first.
        slowdown = job.conditions.effort * (_RACE_SLOWDOWN if job.conditions.find_races else 1)
        seconds = max(budget.seconds, 2 * slowdown) if self.device == "emulator" else budget.seconds
        reply = self.last_reply = self.pool.run(job, probe_of(case).worker, seconds, meanwhile)
        self.expectations.notes |= dict.fromkeys(reply.notes)
        self.configurations = max(self.configurations, reply.configurations)
        self.uses_triton |= reply.uses_triton
        self.has_launched |= bool(reply.observation.launches)
        return reply

    def _matching(self, case: Case, budget: Budget) -> Reply:
        """Which weights both sides have at this case's sizes. Only the worker can build the kernel."""
        with self._reference_errors():
            self.expectations.model(case, budget)
            init = self.rules.init_arguments(self.rules.known(case.dims, case.choices))
        if repr(init) not in self._matchings:
            call = Call(case=replace(case, probe=None), init=init, arguments={}, layouts={})
            reply = self._ask(Job(call=_sendable(call), only_construct=True), budget)
            if (trouble := trouble_in(reply, reach_of(self.rules, case), True, False)) is not None:
                raise _Skip(trouble)
            self._matchings[repr(init)] = reply
        return self._matchings[repr(init)]

    def _has_odd_values(self, case: Case) -> bool:
        families = (
            families_of(domain_of(self.rules, name)).get(family) for name, family in case.values.items()
        )
        return any(family is not None and family.extreme for family in families)

    @contextmanager
    def _reference_errors(self) -> Iterator[None]:
        try:
            yield
        except _Skip:
            raise
        except (TooCostly, MemoryError, torch.OutOfMemoryError):
            raise _Skip(Outcome(Status.UNAFFORDABLE, TOO_LARGE)) from None
        except (Exception, SystemExit) as error:
            if _is_out_of_memory(error):
                raise _Skip(Outcome(Status.UNAFFORDABLE, TOO_LARGE)) from None
            raise _Skip(Outcome(Status.REJECTED, describe(error, self.expectations.file))) from None

    @contextmanager
    def _whole_gpu(self, is_needed: bool) -> Iterator[None]:
        """Huge cases take turns across the machine, and hand their memory back at once."""
        if not is_needed or self.device != "cuda":
            yield
            return
        lock = FileLock(lock_path("huge-case"))
        self.clock.wait_for(lock)
        try:
            yield
        finally:
            self.pool.retire()
            lock.release()


def _gives_right_values(outcome: Outcome) -> bool:
    return (outcome.judged or outcome.status is Status.VACUOUS) and not outcome.failed_badly


def _is_out_of_memory(error: BaseException) -> bool:
    """torch has no one type for it: opening a context and the CPU's allocator raise `RuntimeError`."""
    return isinstance(error, MemoryError) or any(
        w in str(error) for w in ("allocate memory", "out of memory")
    )


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str, torch.dtype, torch.Size, torch.Tensor)


def _sendable(call: Call) -> Call:
    arguments = {name: value if _is_plain(value) else Unsendable() for name, value in call.arguments.items()}
    return replace(call, arguments=arguments, init=call.init if _is_plain(call.init) else None)
