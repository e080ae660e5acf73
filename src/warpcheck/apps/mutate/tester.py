"""Runs the gate on a target's own source, and then that run's cases on each mutant.

Until its first failure a mutant's gate would try those same cases, so nothing is drawn or shrunk again.
"""

import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from warpcheck.apps.mutate.mutants import mutants_of, stirred
from warpcheck.apps.mutate.request import MutationRequest, Original
from warpcheck.engine.request import Done, Request
from warpcheck.engine.searcher import TargetCheck, prepare_process
from warpcheck.execution.clock import Clock
from warpcheck.execution.runner import Runner
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.formats.load import load_subjects
from warpcheck.formats.subject import Subject
from warpcheck.inputs.reach import reach_of
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case
from warpcheck.model.errors import BrokenKernel, Unsupported, WarpcheckError
from warpcheck.model.finding import Finding
from warpcheck.model.mutants import Fate, Mutant, Tampering, Tried
from warpcheck.model.outcome import Status
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.precision import choose_plain_backends
from warpcheck.toolchain.tampering import copied_sources
from warpcheck.triage.recurrence import recurrence

_ACCEPTED = (Status.PASSED, Status.VACUOUS, Status.REFUSED)


class Trials:
    def __init__(self, subject: Subject, request: Request, front: Channel, spawner: Spawner) -> None:
        self.name, self.settings = subject.name, request.settings
        self._address = replace(request.address, name=subject.name)
        self._spawner, self._clock = spawner, Clock(front)
        self._excuses_streams = subject.from_pair_file
        with tempfile.TemporaryDirectory(prefix="warpcheck-") as folder:
            copying = replace(request.address, tampering=Tampering(copy_to=Path(folder)))
            check = TargetCheck(subject, replace(request, address=copying), front, spawner, self._clock)
            problems = check.run().problems
            sources = copied_sources(Path(folder))
        self.originals = [investigator.runner for investigator in check.investigators]
        found = [finding for investigator in check.investigators for finding in investigator.found]
        self.findings, self._is_unsteady = len(found), any(map(_comes_and_goes, found))
        self.cases = [runner.cases_with(_ACCEPTED) for runner in self.originals]
        if not any(runner.cases_with([Status.PASSED]) for runner in self.originals):
            reason = problems[0] if problems else "see `warpcheck check`"
            raise WarpcheckError(
                f"{self.name} passes no case as it is, so its mutants show nothing: {reason}"
            )
        self.mutants = [mutant for source in sources for mutant in mutants_of(source)]
        if not self.mutants:
            raise WarpcheckError(
                f"{self.name} has no CUDA kernel to mutate. That needs `__global__` functions in the sources "
                "given to load_inline, load or CudaLibrary."
            )

    @contextmanager
    def runners(self, mutant: Mutant | None) -> Iterator[list[Runner]]:
        """One for each variant."""
        settings = self.settings
        address = replace(self._address, tampering=Tampering(edit=mutant.edit if mutant else None))
        setup = Setup(address=address, device=settings.device, gpu=settings.gpu, memory=settings.memory)
        self._clock.start(self.name, None)
        with closing(WorkerPool(self._spawner, setup, self._clock.beat)) as pool:
            yield [Runner(each.expectations, pool, self._clock, settings.device) for each in self.originals]

    def attempt(self, mutant: Mutant) -> Tried:
        tried = Tried(target=self.name, mutant=mutant, fate=Fate.SURVIVED, cases=0, seconds=0)
        started, compiled = time.monotonic(), self._clock.compiling_seconds
        try:
            with self.runners(mutant) as runners:
                tried = self._run_cases(tried, runners)
        except (BrokenKernel, Unsupported, WarpcheckError) as error:
            tried = replace(tried, fate=Fate.UNBUILT, message=str(error))
        building = self._clock.compiling_seconds - compiled
        return replace(tried, seconds=max(time.monotonic() - started - building, 0))

    def _run_cases(self, tried: Tried, runners: list[Runner]) -> Tried:
        has_run = False
        for runner, cases in zip(runners, self.cases, strict=True):
            for case, budget in cases:
                outcome = runner.run(case, budget)
                if outcome.symptom is not None and outcome.symptom.kind is Kind.HANG:
                    # A busy machine can pass for a hang once.
                    outcome = runner.run_afresh(case, budget)
                tried = replace(tried, cases=tried.cases + 1)
                # As in the gate, a case that the device cannot run is skipped once another has run.
                has_run |= outcome.status is not Status.UNSUPPORTED
                if not has_run or runner.last_reply.build_failed:
                    raise Unsupported(outcome.reason or "its build failed")
                if (symptom := outcome.symptom) is None or self._may_be_chance(runner, case, budget):
                    continue
                is_far = reach_of(runner.rules, case).distance > self.settings.fail_on.distance
                is_excused = self._excuses_streams and case.probe == "side-stream"
                fate = Fate.WARNED if symptom.mild or is_far or is_excused else Fate.CAUGHT
                tried = replace(tried, fate=fate, kind=symptom.kind, case=case, message=symptom.message)
                if fate is Fate.CAUGHT:
                    return tried
        return tried

    def _may_be_chance(self, runner: Runner, case: Case, budget: Budget) -> bool:
        """An original with a race may have passed this case by luck."""
        if not self._is_unsteady:
            return False
        failures, runs = recurrence(runner, case, budget, afresh=False)
        return failures < runs


def _comes_and_goes(finding: Finding) -> bool:
    return finding.kind is Kind.RACE or finding.recurs[0] < finding.recurs[1]


def _chosen(trials: Trials, asked: MutationRequest) -> list[Mutant]:
    named = [each for each in trials.mutants if not asked.only or {each.id, each.change} & set(asked.only)]
    return [each for each in stirred(named, trials.settings.seed)[: asked.most] if each.id not in asked.done]


def main(front: Channel, server: int, attempt: Callable[[Trials, Mutant], object] = Trials.attempt) -> None:
    asked: MutationRequest = front.receive()
    spawner = Spawner(socket.socket(fileno=server), freeze_environment=True)
    try:
        prepare_process(asked.request)
        subjects = load_subjects(asked.request.address)
    except WarpcheckError as error:
        front.send(error)
        subjects = []
    choose_plain_backends()
    for subject in subjects:
        try:
            trials = Trials(subject, asked.request, front, spawner)
        except WarpcheckError as error:
            front.send(error)
            continue
        chosen = _chosen(trials, asked)
        front.send(
            Original(
                target=trials.name,
                cases=sum(map(len, trials.cases)),
                findings=trials.findings,
                mutants=len(trials.mutants),
                chosen=len(chosen),
            )
        )
        for mutant in chosen[asked.job :: asked.jobs]:
            front.send(attempt(trials, mutant))
    front.send(Done())
