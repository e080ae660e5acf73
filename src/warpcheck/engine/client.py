"""The front's side of a search: gives a searcher its request, saves what it finds, and gathers the results.

Importing this does not import torch.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from warpcheck.execution.workers.child import BETWEEN_SIGNS_OF_LIFE, GIB, Child, Limits, Stopped, Waiting
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.events import Done, Event, Finished, Found, Progress
from warpcheck.model.finding import Finding
from warpcheck.model.identity import distinct
from warpcheck.model.result import Result
from warpcheck.model.settings import Request
from warpcheck.store import failures

_SEARCHER = "warpcheck.engine.searcher"
# Pair files import the second of these when they load. torch imports the last at the first backward pass,
# which would cost every worker a second.
_PRELOADED = (
    _SEARCHER,
    "warpcheck.formats.inference.infer",
    "warpcheck.execution.workers.kernel_worker",
    "torch.fx.experimental.symbolic_shapes",
)
_LOADING = Limits(seconds=30, memory=4 * GIB)
_WINDING_UP = Limits(seconds=1)


class OutOfTime(WarpcheckError):
    """Raised while waiting for a search, it ends that as Ctrl-C does: what was seen is still reported."""


def start_server() -> ForkServer:
    return ForkServer(_PRELOADED)


@dataclass
class Search:
    server: ForkServer
    request: Request
    run: str
    """The same in all the parts of one run."""
    listener: Callable[[Event], None] = lambda _: None
    waiting: Waiting = lambda _: None
    """Called between events. Like the listener, it may end the search by raising `WarpcheckError`."""
    directory: Path | None = None
    """Where the user's code runs, if not here."""
    results: dict[str, Result] = field(default_factory=dict)
    """By target. They hold what was found even after Ctrl-C."""
    explanation: str | None = None

    def __post_init__(self) -> None:
        self._target: str | None = None
        self._judged = 0

    def carry_out(self) -> list[Result]:
        with closing(Child(self.server.spawn(_SEARCHER, directory=self.directory))) as searcher:
            try:
                searcher.send(self.request)
                self._listen(searcher)
            except KeyboardInterrupt:
                self._wind_up(searcher, "the run was interrupted")
                raise
            except OutOfTime as error:
                self.listener, self.waiting = lambda _: None, lambda _: None
                self._wind_up(searcher, str(error))
            except Stopped as stopped:
                doing = "loading it" if self._target is None else "the process that runs its reference"
                self._result().problems.append(f"{self.request.address.file}: {doing} {stopped}")
            except WarpcheckError as error:
                self._result().problems.append(str(error))
        return list(self.results.values())

    def _wind_up(self, searcher: Child, problem: str) -> None:
        searcher.send("stop")
        with suppress(Stopped, WarpcheckError, KeyboardInterrupt):
            self._listen(searcher, _WINDING_UP)
        self._result().problems.append(problem)
        # It may not have had the time to send its tally.
        counts = self._result().tally.counts
        counts["judged"] = max(counts["judged"], self._judged)

    def _listen(self, searcher: Child, limits: Limits | None = None) -> None:
        memory = self.request.settings.memory or psutil.virtual_memory().total * 0.75
        searching = replace(BETWEEN_SIGNS_OF_LIFE, memory=memory)
        # Once it is told to stop, signs of life must not keep the wait going.
        beats_left = 8
        while beats_left:
            event = searcher.receive(
                limits or (_LOADING if self._target is None else searching), self.waiting
            )
            match event:
                case WarpcheckError():
                    raise event
                case Done():
                    self.explanation = event.explanation
                    return
                case Progress():
                    self._target, self._judged = event.target, event.judged
                    beats_left -= limits is not None
                case Found():
                    event = replace(event, finding=self._keep(event))
                case Finished():
                    self._result().add(event.result)
            self.listener(event)

    def _result(self) -> Result:
        name = self._target or self.request.address.default_name
        return self.results.setdefault(name, Result.empty(name, self.request.settings))

    def _keep(self, found: Found) -> Finding:
        finding, settings, result = found.finding, self.request.settings, self._result()
        if not self.request.replay:
            failure = failures.SavedFailure(
                folder=failures.target_folder(settings.reports, finding.target),
                finding=finding,
                address=replace(self.request.address, name=finding.target),
                run=self.run,
                precision=settings.precision,
            )
            try:
                finding = replace(finding, path=str(failures.save(failure, found.tensors)))
            except WarpcheckError as error:
                result.problems.append(str(error))
        merge_findings(result, [finding], self.run)
        return finding


def merge_findings(result: Result, findings: list[Finding], run: str) -> None:
    """Add `findings`, and take back what this run saved for those that turn out to repeat another."""
    every = [*result.findings, *findings]
    result.findings = distinct(every)
    kept = {finding.id for finding in result.findings}
    for finding in every:
        if finding.id not in kept and finding.path is not None:
            failures.discard_if_from(Path(finding.path), run)
    for finding in result.findings:
        if finding.also and finding.path is not None:
            failures.extend(Path(finding.path), finding)
