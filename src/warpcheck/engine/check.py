"""Checks one target: each of its variants, with the failures that were saved for it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial

from warpcheck.engine.excuses import excused_probes
from warpcheck.engine.explore import Explorer, is_guided
from warpcheck.engine.phases.replay import replayed
from warpcheck.engine.refusals import RefusalWatch
from warpcheck.engine.scout import Scout, on_the_emulator
from warpcheck.engine.verdicts import untested_properties
from warpcheck.execution.clock import Clock
from warpcheck.execution.executor import Executor
from warpcheck.execution.log import Log
from warpcheck.execution.workers.child import Child
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.formats.base import Subject, spaces_of
from warpcheck.inputs.reach import gradable, misfit, reach_of
from warpcheck.model.case import Case
from warpcheck.model.coverage import Coverage, Reacher
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.model.events import Emit, Found
from warpcheck.model.finding import Finding
from warpcheck.model.result import Result
from warpcheck.model.settings import Request
from warpcheck.model.space import Rules, with_gradients
from warpcheck.model.trial import Status, Symptom, Trial
from warpcheck.model.vocabulary import Kind, Precision, Reach
from warpcheck.oracle.expectations import Expectations
from warpcheck.store import corpus, failures, runs
from warpcheck.store.addresses import is_same_code
from warpcheck.store.failures import SavedFailure
from warpcheck.triage import evidence
from warpcheck.triage.examiner import Examiner
from warpcheck.triage.locating import Locator

_ASSISTANT = "warpcheck.engine.assistant_process"


def expectations_for(
    subject: Subject, request: Request, variant: str, *, gradients: bool = False
) -> Expectations:
    """`gradients` asks for them even where the settings do not."""
    settings, space = request.settings, spaces_of(subject)[variant]
    if subject.gradients_on_request and (settings.gradients or gradients):
        space = with_gradients(space)
    precision = Precision(settings.precision or subject.target.precision or Precision.FLOAT32)
    has_gpu = settings.device == "cuda"
    optional = frozenset() if settings.gradients else subject.optional_gradients
    return Expectations(subject.target, Rules(space), request.address.file, precision, has_gpu, optional)


def coverage_of(log: Log) -> Coverage:
    """The nominal size runs every time, and most probes are slow, so those are not remembered."""
    reached = log.reached
    earlier = filter(None, (log.latest(case, log.large) for case in log.remembered))
    plain = (each for each in reached.novel if each.is_right and each.case.probe in (None, "eval-mode"))
    ordinary = (each for each in plain if each.case.dims != log.rules.nominal or each.budget == log.ordinary)
    near = (each for each in ordinary if reach_of(log.rules, each.case) is not Reach.EXTREME)
    # Some code runs only in a worker's first call, and every search makes one.
    always = next((each.trace.points for each in log if each.has_outputs), set())
    reachers = [Reacher(each.case, each.trace.points | always) for each in (*earlier, *near)]
    return replace(Coverage.of(reached.atlas, reached.ran), unmeasured=log.unmeasured, reachers=reachers)


class TargetCheck:
    def __init__(
        self, subject: Subject, request: Request, spawner: Spawner, clock: Clock, emit: Emit
    ) -> None:
        self._subject, self._request, self._clock, self._listener = subject, request, clock, emit
        self._address = replace(request.address, name=subject.name)
        self._settings = settings = request.settings
        setup = Setup(address=self._address, device=settings.device, gpu=settings.gpu, memory=settings.memory)
        self.pool = WorkerPool(spawner, setup, clock.wait, idle_cores=settings.cores - 1)
        self._watch = RefusalWatch(self.pool, clock)
        self.executors: list[Executor] = []
        self._spawner, self._cleanup = spawner, ExitStack()
        self._result = Result.empty(subject.name, settings)

    def run(self, accepted: Sequence[Finding] = ()) -> Result:
        """Its findings go to `emit`, and are not in the result. `accepted` adds to those that are saved."""
        result, request = self._result, self._request
        self._clock.start(self._subject.name)
        saved = self._saved()
        for each in saved if self._settings.leads else ():
            if each.finding.case.variant not in spaces_of(self._subject):
                self._cannot_replay(each, f"the target has no variant `{each.finding.case.variant}`")
        if self._settings.device == "emulator" and not self._address.tampering:
            self.pool.on_build = self._watch.opinions.ask
        with closing(self.pool), self._cleanup:
            try:
                # The first case waits for this process, so it starts before the scout and the assistants.
                self.pool.prepare_spares()
                self._watch.settled(lambda: self._check_variants(saved, accepted))
            except BrokenKernel as error:
                self._report_broken(error)
            except WarpcheckError as error:
                result.problems.append(str(error))
        result.notes += sorted(self._watch.opinions.notes)
        notes = [] if request.replay else list(self._subject.notes)
        for executor in self.executors:
            result.tally.add(executor.log.tally)
            result.problems += executor.log.problems
            result.add_coverage(coverage_of(executor.log))
            notes += [*executor.log.notes, *executor.expectations.notes]
        result.problems += untested_properties([executor.log for executor in self.executors])
        if self._subject.gradients_on_request and not self._settings.gradients and not request.replay:
            result.notes.append(
                "it defines no backward pass, so gradients are not checked unless you pass --gradients"
            )
        result.notes = list(dict.fromkeys([*notes, *result.notes]))
        return result

    def executor(self, variant: str = "", *, gradients: bool = False) -> Executor:
        """With a new log."""
        expectations = expectations_for(self._subject, self._request, variant, gradients=gradients)
        log = Log(expectations.rules, self._settings, variant)
        log.excused |= excused_probes(self._subject.target, self._settings)
        log.reached.atlas = self.pool.atlas
        self.executors.append(Executor(log, expectations, self.pool, self._clock))
        return self.executors[-1]

    def _check_variants(self, saved: list[SavedFailure], accepted: Sequence[Finding]) -> None:
        variants = spaces_of(self._subject)
        self.executors.clear()
        for variant in variants:
            self._clock.allow(self._settings.budget and self._settings.budget / len(variants))
            own = [each for each in saved if each.finding.case.variant == variant]
            self._check_variant(variant, own, accepted)

    def _emit(self, found: Found) -> None:
        self._watch.require_accepted()
        self._listener(found)

    def _check_variant(self, variant: str, saved: list[SavedFailure], accepted: Sequence[Finding]) -> None:
        to_replay = saved if self._settings.leads else []
        # What was saved under `--gradients` still counts without it, though no search can follow it up.
        is_unasked = self._subject.gradients_on_request and not self._settings.gradients
        alone = [
            each for each in to_replay if self._request.replay or (is_unasked and each.finding.case.grads)
        ]
        if alone:
            executor = self.executor(variant, gradients=any(each.finding.case.grads for each in alone))
            locator = self._locator(executor)
            for each in evidence.restored(executor, alone):
                if not self._request.replay and (reason := misfit(executor.log.rules, each.finding.case)):
                    self._cannot_replay(each, reason)
                elif (finding := replayed(executor, self._subject, each, locator)) is not None:
                    self._emit(Found(finding))
        if not self._request.replay:
            executor, share = self.executor(variant), 1 / len(spaces_of(self._subject))
            own = [each.finding for each in saved if is_same_code(each.address, self._address)]
            executor.log.known += [*own, *accepted]
            executor.log.to_replay += evidence.restored(
                executor, [each for each in to_replay if each not in alone]
            )
            if self._settings.leads:
                executor.log.remembered += self._remembered(executor.log)
                self._send_scout(executor.log)
            with self.assisted(executor):
                Explorer(executor, self._examiner(), self._address, share).explore()

    def assisted(self, executor: Executor) -> AbstractContextManager[None]:
        return executor.ahead.assisted(partial(self._start_assistant, executor.log.nominal.variant))

    def _start_assistant(self, variant: str, among: int, runs_kernel: bool) -> Child:
        setup = replace(self.pool.setup, memory=self.pool.memory / among, is_ahead=True)
        assistant = Child(self._spawner.spawn(_ASSISTANT))
        assistant.send((replace(self._request, address=self._address), variant, setup, runs_kernel))
        return assistant

    def _examiner(self) -> Examiner:
        executor = self.executors[-1]
        return Examiner(executor, self._subject, self._address, self._emit, self._locator(executor))

    def _remembered(self, log: Log) -> list[Case]:
        try:
            cases = corpus.load(self._settings.reports, self._subject.name)
        except WarpcheckError as error:
            log.note(str(error))
            return []
        own = (
            case for case in cases if case.variant == log.nominal.variant and case.probe not in log.excused
        )
        return [case for case in own if misfit(log.rules, case) is None]

    def _send_scout(self, log: Log) -> None:
        if self._settings.device != "cuda":
            return
        log.unmeasured = "a GPU does not show them, and no guided search ran on the emulator"
        if is_guided(self._settings) and "guided" not in log.excused:
            request = replace(self._request, address=self._address)
            scout = Scout(self._spawner, self._clock, request, log.nominal.variant, log.remembered)
            log.scout = self._cleanup.enter_context(closing(scout))
            # Most mutants are caught before the scout is needed.
            if not self._settings.until_red:
                scout.start()

    def _locator(self, executor: Executor) -> Locator:
        def open_witness() -> Executor:
            check = TargetCheck(
                self._subject, on_the_emulator(self._request), self._spawner, self._clock, self._emit
            )
            self._cleanup.enter_context(closing(check.pool))
            witness = check.executor(
                executor.log.nominal.variant, gradients=bool(gradable(executor.log.rules))
            )
            witness.log.reached.passes = executor.log.reached.passes
            return witness

        is_wanted = self._settings.device == "cuda" and not self._settings.until_red
        return Locator(
            executor,
            open_witness if is_wanted else None,
            runs.last_passed(self._settings.reports, self._subject.name),
        )

    def _cannot_replay(self, saved: SavedFailure, reason: str) -> None:
        said = self._result.problems if self._request.replay else self._result.notes
        said.append(f"{saved.folder} cannot be replayed: {reason}")

    def _saved(self) -> list[SavedFailure]:
        """An acceptance holds only for the code that it names."""
        folder, saved = failures.target_folder(self._settings.reports, self._subject.name), []
        for each in self._request.replay or failures.failure_folders(folder):
            try:
                failure = failures.load(each)
            except WarpcheckError as error:
                self._result.problems += [str(error)] if self._settings.leads else []
                continue
            if not is_same_code(failure.address, self._address):
                failure = replace(failure, finding=replace(failure.finding, accepted=None))
            saved.append(failure)
        return saved

    def _report_broken(self, error: BrokenKernel) -> None:
        """Some kernels are built only for certain cases, so it is saved with the one that was under way."""
        log, symptom = self.executors[-1].log, Symptom(Kind.ERROR, str(error))
        *_, case = log.nominal, *(each.case for each in log)
        trial = Trial(Status.FAILED, symptom=symptom, case=case, budget=log.ordinary)
        path = str(self._request.replay[0]) if self._request.replay else None
        self._examiner().report_always(trial, title="the kernel cannot be loaded or built", path=path)
