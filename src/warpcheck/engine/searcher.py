"""The searcher: loads an address with builds stubbed, and checks each of its targets."""

import resource
import socket
from contextlib import closing
from dataclasses import replace

from hypothesis.configuration import set_hypothesis_home_dir

from warpcheck.engine.explore import Explorer
from warpcheck.engine.replay import Replayed, replay, replay_alone
from warpcheck.engine.request import Done, Request
from warpcheck.execution.clock import Clock
from warpcheck.execution.devices import confine_to_gpu
from warpcheck.execution.devices.pretend_cuda import pretend_cuda
from warpcheck.execution.devices.triton_setup import prepare_triton
from warpcheck.execution.runner import Runner
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import GIB
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.execution.workers.transport import send_tensors_raw
from warpcheck.formats.load import format_of, load_subjects
from warpcheck.formats.subject import Subject, spaces_of
from warpcheck.inputs.reach import misfit
from warpcheck.model.case import Case
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.model.events import Finished
from warpcheck.model.outcome import Status, Symptom
from warpcheck.model.result import Result
from warpcheck.model.space import Rules, with_gradients
from warpcheck.model.vocabulary import Kind, Precision, Reach
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.precision import choose_plain_backends
from warpcheck.store import failures
from warpcheck.store.failures import SavedFailure
from warpcheck.toolchain.cache import cache_root
from warpcheck.toolchain.intercept import stub_builds
from warpcheck.triage.findings import Investigator

# One operation of a reference can ask for any amount. Past this it fails, and its case is skipped.
_MOST_MEMORY_WITHOUT_GPU = 12 * GIB


class TargetCheck:
    def __init__(
        self, subject: Subject, request: Request, front: Channel, spawner: Spawner, clock: Clock
    ) -> None:
        self._subject, self._request, self._front, self._clock = subject, request, front, clock
        self._address = replace(request.address, name=subject.name)
        self._settings = settings = request.settings
        setup = Setup(address=self._address, device=settings.device, gpu=settings.gpu, memory=settings.memory)
        self._pool = WorkerPool(spawner, setup, clock.wait)
        self.investigators: list[Investigator] = []
        self.result = Result(
            target=subject.name,
            device=settings.device,
            device_label=settings.device_label,
            seed=settings.seed,
            notes=[] if request.replay else list(subject.notes),
        )

    def run(self) -> Result:
        self._clock.stage = "searching"
        self._clock.start(self._subject.name, self._settings.budget)
        saved, variants = self._saved(), spaces_of(self._subject)
        for stray in (each for each in saved if each.finding.case.variant not in variants):
            self._cannot_replay(stray, f"the target has no variant `{stray.finding.case.variant}`")
        with closing(self._pool):
            for variant in variants:
                if self._settings.budget is not None:
                    self._clock.start(self._subject.name, self._settings.budget / len(variants))
                own = [each for each in saved if each.finding.case.variant == variant]
                has_gradients = bool(self._request.replay) and any(each.finding.case.grads for each in own)
                investigator = self._investigator(variant, has_gradients)
                self.investigators.append(investigator)
                try:
                    own = self._replay_unasked_gradients(variant, own)
                    self._check_variant(investigator, variant, own, 1 / len(variants))
                except BrokenKernel as error:
                    self._report_broken(investigator, variant, error)
                    break
                except WarpcheckError as error:
                    self.result.problems.append(str(error))
                    break
                finally:
                    notes = [*self.result.notes, *investigator.runner.expectations.notes]
                    self.result.notes = list(dict.fromkeys(notes))
        if self._subject.from_pair_file and not self._settings.gradients and not self._request.replay:
            self.result.notes.append("gradients are not checked for a pair file unless you pass --gradients")
        return self.result

    def _replay_unasked_gradients(self, variant: str, saved: list[SavedFailure]) -> list[SavedFailure]:
        """What a pair saved under `--gradients` still counts without it. Returns the other failures."""
        if not self._subject.from_pair_file or self._settings.gradients or self._request.replay:
            return saved
        for each in (each for each in saved if each.finding.case.grads):
            investigator = self._investigator(variant, replays_gradients=True)
            if misfit(investigator.runner.rules, each.finding.case) is None:
                replay_alone(investigator, self.result, each)
            else:
                self._cannot_replay(each, "it does not fit this file's inputs")
        return [each for each in saved if not each.finding.case.grads]

    def _check_variant(
        self, investigator: Investigator, variant: str, saved: list[SavedFailure], share: float
    ) -> None:
        still_failing: list[Replayed] = []
        for each in saved:
            try:
                if self._request.replay:
                    replay_alone(investigator, self.result, each)
                    continue
                _, outcome, _ = replayed = replay(investigator, self.result, each)
            except failures.Damaged as error:
                self.result.problems.append(str(error))
                continue
            if outcome.symptom is not None:
                still_failing.append(replayed)
            elif not outcome.judged and outcome.status is not Status.REFUSED:
                self._cannot_replay(each, outcome.reason)
        if not self._request.replay:
            Explorer(investigator, self.result, variant, share).explore(still_failing)

    def _cannot_replay(self, saved: SavedFailure, reason: str) -> None:
        said = self.result.problems if self._request.replay else self.result.notes
        said.append(f"{saved.folder} cannot be replayed: {reason}")

    def _saved(self) -> list[SavedFailure]:
        settings = self._settings
        folders = self._request.replay or failures.failure_folders(
            failures.target_folder(settings.reports, self._subject.name)
        )
        saved = []
        for folder in folders if settings.leads else ():
            try:
                saved.append(failures.load(folder))
            except WarpcheckError as error:
                self.result.problems.append(str(error))
        return saved

    def _investigator(self, variant: str, replays_gradients: bool) -> Investigator:
        subject, settings = self._subject, self._settings
        space = spaces_of(subject)[variant]
        if subject.from_pair_file and (settings.gradients or replays_gradients):
            space = with_gradients(space)
        precision = settings.precision or Precision(subject.target.precision or Precision.FLOAT32)
        expectations = Expectations(
            subject.target,
            Rules(space),
            self._address.file,
            precision,
            settings.device == "cuda",
            subject.from_pair_file,
        )
        runner = Runner(expectations, self._pool, self._clock, settings.device)
        return Investigator(runner, subject, self._address, settings, self._front.send)

    def _report_broken(self, investigator: Investigator, variant: str, error: BrokenKernel) -> None:
        rules = investigator.runner.rules
        case = Case(dims=rules.nominal, dtype=rules.dtypes[0], variant=variant)
        tried = investigator.runner.history[-1:] or [case]
        finding = investigator.plain_finding(tried[0], Symptom(Kind.ERROR, str(error)), Reach.DECLARED)
        path = str(self._request.replay[0]) if self._request.replay else None
        investigator.report(replace(finding, title="the kernel cannot be loaded or built", path=path))


def prepare_process(request: Request) -> None:
    send_tensors_raw()
    # Hypothesis would otherwise leave a folder in the user's project.
    set_hypothesis_home_dir(cache_root() / "hypothesis")
    stub_builds()
    if request.settings.device == "cuda":
        confine_to_gpu(request.settings.gpu)
    else:
        pretend_cuda()
        prepare_triton(interpret=True)
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or hard > _MOST_MEMORY_WITHOUT_GPU:
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY_WITHOUT_GPU, hard))


def main(front: Channel, server: int) -> None:
    request: Request = front.receive()
    # Workers get the environment as the front had it, before this process and the user's file change it.
    spawner = Spawner(socket.socket(fileno=server), freeze_environment=True)
    try:
        prepare_process(request)
        if request.explain:
            front.send(Done(format_of(request.address).explain(request.address)))
            return
        subjects = load_subjects(request.address)
    except WarpcheckError as error:
        front.send(error)
        return
    choose_plain_backends()
    clock = Clock(front)
    for subject in subjects:
        if not clock.interrupted:
            front.send(Finished(TargetCheck(subject, request, front, spawner, clock).run()))
    front.send(Done())
