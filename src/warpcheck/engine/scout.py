"""The scout: a short guided search on the emulator, in a process of its own, while a GPU works.

A GPU shows neither lines nor comparisons. So it runs the cases that the scout found worth keeping.
"""

import threading
from contextlib import closing, suppress
from dataclasses import replace

from warpcheck.engine.phases.base import When
from warpcheck.engine.phases.registry import PHASES
from warpcheck.engine.verdicts import why_nothing_ran
from warpcheck.execution.clock import Clock, Interrupted
from warpcheck.execution.executor import Executor
from warpcheck.execution.log import Scouted
from warpcheck.execution.workers.child import BETWEEN_SIGNS_OF_LIFE, Child
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.model.case import Case
from warpcheck.model.events import Progress, Stage
from warpcheck.model.settings import Request
from warpcheck.model.trial import Status

_MODULE = "warpcheck.engine.scout_process"
_POLL_SECONDS = 0.05


def on_the_emulator(request: Request) -> Request:
    return replace(request, settings=replace(request.settings, device="emulator", device_label="emulator"))


class Scout:
    """As its searcher sees it."""

    def __init__(
        self, spawner: Spawner, clock: Clock, request: Request, variant: str, remembered: list[Case]
    ) -> None:
        self._spawner, self._clock = spawner, clock
        self._message = on_the_emulator(request), variant, remembered
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._stage: Stage | None = None
        self._found: Scouted | None = None
        self._is_wanted = True

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def has_ended(self) -> bool:
        self.start()
        return self._found is not None

    def result(self) -> Scouted:
        """Waits for it, so that a seed gives the same cases however quick either device is."""
        if self._clock.is_detached:
            return self._found or Scouted()
        with suppress(Interrupted):
            while not self.has_ended() and self._clock.seconds_left > 0:
                self._thread.join(_POLL_SECONDS)
                self._clock.wait(self._stage)
        return self._found or Scouted(problem="the run ended before the search on the emulator did")

    def close(self) -> None:
        self._is_wanted = False

    def _listen(self) -> None:
        """All the while, since a scout whose signs of life nobody reads comes to a halt."""
        try:
            with closing(Child(self._spawner.spawn(_MODULE))) as child:
                child.send(self._message)
                while isinstance(event := child.receive(BETWEEN_SIGNS_OF_LIFE, self._go_on), Progress):
                    # Its build is no build of the kernel that is being checked, so it counts toward a budget.
                    self._stage = "compiling" if event.stage in ("building", "compiling") else None
                self._found = event
        except Exception as error:
            self._found = Scouted(problem=f"the search on the emulator {error}")

    def _go_on(self, _: Stage | None) -> None:
        if not self._is_wanted:
            raise Interrupted("was not waited for")


def search(executor: Executor) -> Scouted:
    """Failures are not examined: that is the GPU's to do."""
    log = executor.log
    for when in (When.OPENING, When.FIRST, When.GUIDED):
        if when is not When.OPENING and log.baseline is None:
            return Scouted(problem=why_nothing_ran(list(log)) or "no case passes on the emulator")
        planned = (phase.cases(log) for phase in PHASES if phase.when is when)
        for proposal in (
            each for listed in planned if isinstance(listed, list) for series in listed for each in series
        ):
            trial = proposal.run(executor)
            if not proposal.is_question:
                log.count(trial)
    counted = [trial for trial in log if log.is_counted(trial.case)]
    # A GPU may be able to run these, and its verdict on a failure is the one that counts.
    left_open = [
        each for each in counted if each.symptom or each.status in (Status.UNAFFORDABLE, Status.UNSUPPORTED)
    ]
    remembered = [trial for case in log.remembered if (trial := log.latest(case, log.large))]
    cases = {each.case.key: (each.case, each.trace) for each in (*log.reached.novel, *left_open, *remembered)}
    unsupported = next(
        (
            each.reason
            for each in counted
            if each.status is Status.UNSUPPORTED
            and each.case.dtype == log.nominal.dtype
            and not each.case.probe
        ),
        "",
    )
    return Scouted(
        cases=list(cases.values()),
        atlas=log.reached.atlas,
        problem=unsupported and f"the emulator cannot run all of it: {unsupported}",
    )
