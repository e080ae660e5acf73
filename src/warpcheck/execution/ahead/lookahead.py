"""Foresees a search's next cases, and hands it what its assistants have prepared for them.

A forecast is a fork of the searcher that goes on searching, runs nothing, and takes every case for a pass.
It decides nothing: the real search runs in the same order, and does by itself whatever was not foreseen.
"""

import gc
import math
import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from warpcheck.execution.ahead.assignments import Assignment, unpacked
from warpcheck.execution.ahead.assistants import Assistants
from warpcheck.execution.clock import Clock
from warpcheck.execution.comparison import Comparison
from warpcheck.execution.devices import gpu_memories
from warpcheck.execution.devices.triton_setup import has_triton_kernels
from warpcheck.execution.job import Reply
from warpcheck.execution.log import Log
from warpcheck.execution.preparation import Preparation
from warpcheck.execution.workers.child import GIB, Child
from warpcheck.execution.workers.forking import Fork, fork
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.inputs.reach import elements
from warpcheck.model.budget import LARGE, Budget
from warpcheck.model.case import Case
from warpcheck.model.events import Stage
from warpcheck.model.program import Program
from warpcheck.model.trial import Status, Traits, Trial
from warpcheck.oracle.expectations import ELEMENTS_FOR_GPU, Expectations

Start = Callable[[int, bool], Child]
"""Starts one of so many assistants, and is told whether it will run the kernel."""

_MOST_ASSISTANTS = 16
# While one of FLA's kernels that spill is running, an assistant and its worker take 4 GiB of the GPU's.
_MEMORY_EACH, _GPU_MEMORY_EACH = GIB, 6 * GIB
# A shorter search is over before an assistant has loaded its file.
_SECONDS_ALONE = 1.0
_SECONDS_BETWEEN_FORECASTS, _MOST_FORKING_SHARE = 0.2, 0.2
_MOST_FORESEEN = 4000
# About 40 ms of the emulator's. A quicker kernel is not worth running twice.
_COSTLY_STEPS = 10_000_000
_RECENT_TRIALS = 32


class Lookahead:
    def __init__(
        self, log: Log, expectations: Expectations, comparison: Comparison, pool: WorkerPool, clock: Clock
    ) -> None:
        self._log, self._expectations, self._comparison = log, expectations, comparison
        self._pool, self._clock = pool, clock
        self._start: Start | None = None
        self._assistants: Assistants | None = None
        self._forecast: Fork | None = None
        """Only in a forecast's own process."""
        self._next_forecast = 0.0
        self._given_up_at = -math.inf
        self._foreseen = 0
        self._runs_kernel = False
        self._depends_on_order = False
        self._latest_pass: Trial | None = None

    @contextmanager
    def assisted(self, start: Start) -> Iterator[None]:
        """Around a search. A forecast ends where this does."""
        if self._log.settings.cores > 1:
            self._start, self._log.drawn = start, self._drawn
            self._next_forecast = self._clock.now + (0 if self._is_sure_to_last else _SECONDS_ALONE)
        try:
            yield
        finally:
            if self._forecast is not None:
                os._exit(0)
            self._start = None
            self._dismiss()

    def foreseen(self, program: Program, budget: Budget) -> Trial | None:
        """What a forecast takes the trial to be. None in the real search, which may start a forecast here."""
        if self._forecast is None:
            self._forecast_from(program.case, budget)
            # The search is at this case already, so a new forecast asks for nothing for it.
            return self._forecast and self._pretend(program.case, budget)
        if self._suits(program, budget):
            self._tell((program.case, budget))
        return self._pretend(program.case, budget)

    def prepared(self, program: Program, budget: Budget) -> Preparation | None:
        if self._assistants is None or not self._suits(program, budget):
            return None
        stage: Stage | None = "compiling" if self._is_compiling else None
        data = self._assistants.take((program.case.key, budget), lambda: self._clock.wait(stage))
        # An argument may be of a class that only the assistant has met.
        with suppress(Exception):
            prepared: Preparation = unpacked(data, self._expectations.shared)
            return replace(prepared, may_stand=prepared.reply is not None and self._may_stand(prepared.reply))
        return None

    def learn_from(self, trial: Trial, prepared: Preparation | None) -> None:
        if prepared is not None and prepared.outcome is not None and not prepared.is_doubtful:
            self._depends_on_order |= prepared.outcome.failed_badly != trial.failed_badly

    def give_up(self) -> bool:
        """Whether there may have been assistants. A file that writes another when it is loaded races them."""
        was_assisted, self._start = self._start is not None and self._log.total > 0, None
        self._dismiss(waits=True)
        if was_assisted:
            self._given_up_at = self._clock.now
        return was_assisted

    def may_have_disturbed(self, trial: Trial) -> bool:
        """Whether it ran before they were given up."""
        return trial.ended <= self._given_up_at

    def make_room(self) -> bool:
        """Whether assistants held some of the GPU's memory. Others will come when they are needed."""
        had_contexts = self._assistants is not None and self._is_compiling
        if had_contexts:
            self._dismiss(waits=True)
        return had_contexts

    def _drawn(self, name: str, draw: Callable[[], list[Case]]) -> list[Case]:
        """Hypothesis takes about as long to draw a small case as the kernel's worker does to run it."""
        cases = (self._assistants.draws.pop(name, None) if self._assistants else None) or draw()
        self._tell({name: cases})
        return cases

    def _tell(self, message: object) -> None:
        if self._forecast is not None:
            pickle.dump(message, self._forecast.pipe)
            self._forecast.pipe.flush()

    def _may_stand(self, reply: Reply) -> bool:
        """Whether another worker's run may take the place of ours. It must have shown nothing new."""
        log = self._log
        return (
            reply.trace.steps >= _COSTLY_STEPS
            and not (self._depends_on_order or log.has_state_fault)
            and reply.trace.features <= log.reached.cleared
            and log.traits | reply.traits == log.traits
            and set(reply.notes) <= set(log.notes)
        )

    @property
    def _is_compiling(self) -> bool:
        return self._log.settings.device == "cuda" and (self._log.traits.uses_triton or has_triton_kernels())

    @property
    def _is_sure_to_last(self) -> bool:
        settings = self._log.settings
        return self._is_compiling or (settings.device == "cuda" and not settings.is_limited)

    def _suits(self, program: Program, budget: Budget) -> bool:
        keeps_off_gpu = self._log.settings.device == "cuda" and not self._is_compiling
        most = ELEMENTS_FOR_GPU if keeps_off_gpu else LARGE["emulator"].inputs
        return (
            program.conditions.watched is None
            and not (keeps_off_gpu and self._expectations.needs_gpu)
            and elements(self._log.rules, program.case) <= min(most, budget.inputs)
            and not self._expectations.calls.has_saved_tensors(program)
        )

    def _forecast_from(self, case: Case, budget: Budget) -> None:
        log = self._log
        if self._start is None:
            return
        if self._clock.now >= self._next_forecast and not (
            self._assistants and self._assistants.knows((case.key, budget))
        ):
            recent = log.since(max(log.total - _RECENT_TRIALS, 0))
            is_costly = sum(each.trace.steps for each in recent) > _COSTLY_STEPS * len(recent)
            self._runs_kernel = self._is_compiling or is_costly
            with suppress(OSError):
                self._fork(self._start)

    def _fork(self, start: Start) -> None:
        began, forecast = time.monotonic(), fork()
        if not forecast.pid:
            # Collecting would touch, and so copy, every page.
            gc.freeze()
            self._forecast = forecast
            self._latest_pass = next((each for each in reversed(list(self._log)) if each.passed), None)
            self._clock.detach()
            self._pool.detach()
            return
        pause = max(_SECONDS_BETWEEN_FORECASTS, (time.monotonic() - began) / _MOST_FORKING_SHARE)
        self._next_forecast = self._clock.now + pause
        if self._assistants is None:
            count = self._affordable_assistants()
            self._assistants = Assistants(count, lambda: start(count, self._runs_kernel), self._assignment)
        self._assistants.follow(forecast)

    def _affordable_assistants(self) -> int:
        settings = self._log.settings
        counts = [settings.cores, _MOST_ASSISTANTS, psutil.virtual_memory().available // _MEMORY_EACH]
        if self._is_compiling:
            counts.append(min(gpu_memories(), default=0) // _GPU_MEMORY_EACH)
        return min(counts)

    def _assignment(self, case: Case, budget: Budget) -> Assignment:
        draws = self._expectations.draws_random_numbers
        return Assignment(case, budget, self._comparison.latest_weights, draws, self._runs_kernel)

    def _pretend(self, case: Case, budget: Budget) -> Trial:
        self._foreseen += 1
        if self._foreseen > _MOST_FORESEEN:
            os._exit(0)
        if elements(self._log.rules, case) > budget.inputs and not (
            budget.may_replicate or budget.may_sample
        ):
            return Trial(Status.UNAFFORDABLE, case=case, budget=budget)
        if self._latest_pass is not None:
            return replace(self._latest_pass, case=case, budget=budget, is_blank=False, sample="", seconds=0)
        traits = Traits(uses_triton=self._is_compiling, has_launched=True, has_compiled_code=True)
        return Trial(Status.PASSED, launches=1, shapes={"out": ()}, case=case, budget=budget, traits=traits)

    def _dismiss(self, *, waits: bool = False) -> None:
        if self._assistants is not None and self._forecast is None:
            self._assistants.close(waits=waits)
            self._assistants = None
