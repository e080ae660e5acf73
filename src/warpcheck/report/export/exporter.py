"""The exporter: a process like the searcher, which makes a saved case's tensors and expected results."""

from contextlib import suppress
from dataclasses import replace

import torch

from warpcheck.engine.check import expectations_for
from warpcheck.engine.searcher import load
from warpcheck.execution.job import Replication
from warpcheck.execution.replicator import Replicator
from warpcheck.execution.sampler import can_sample, sampled_call
from warpcheck.execution.workers.channel import Channel
from warpcheck.formats.base import spaces_of
from warpcheck.formats.running import describe
from warpcheck.inputs.affording import large_budget
from warpcheck.inputs.reach import elements, misfit
from warpcheck.model.budget import NETWORK, NOMINAL_PATTERN, NOMINAL_WHOLE
from warpcheck.model.case import Case
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.probes.registry import program_of
from warpcheck.model.program import Program
from warpcheck.model.settings import Request
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.bound import Bound
from warpcheck.oracle.expectations import Expectation
from warpcheck.oracle.following import Expected, calls_of, cases_about_weights, follow
from warpcheck.oracle.reference import Weights
from warpcheck.oracle.watch import TooCostly
from warpcheck.report.export.client import Exported
from warpcheck.report.export.kernel import Kernel, Source
from warpcheck.report.export.scene import Bounded, Scene
from warpcheck.report.export.script import write_script
from warpcheck.store import failures
from warpcheck.triage import evidence


class _Exporter:
    def __init__(self, request: Request) -> None:
        self._saved = failures.load(request.replay[0])
        self._case = case = self._saved.finding.case
        subject = load(request)[0]
        if case.variant not in spaces_of(subject):
            raise WarpcheckError(f"the target has no variant `{case.variant}`")
        settings = replace(request.settings, precision=self._saved.precision, gradients=bool(case.grads))
        self._expectations = expectations_for(subject, replace(request, settings=settings), case.variant)
        self._rules = self._expectations.rules
        if (reason := misfit(self._rules, case)) is not None:
            raise WarpcheckError(reason)
        self._budget = large_budget(self._rules, settings.device).at_least(NETWORK)
        self._kernel = Kernel(request.address, subject)
        self._source = Source(request.address, subject)

    def export(self) -> Exported:
        evidence.use_saved_tensors(self._expectations, self._saved)
        try:
            program, expected, replication = self._whole_or_pattern()
        except TooCostly:
            program, expected, replication = *self._without_reference(), None
        if self._expectations.draws_random_numbers:
            raise WarpcheckError(
                "the reference draws random numbers, and only `warpcheck replay` gives the kernel the same"
            )
        scene = Scene(
            finding=self._saved.finding,
            folder=self._saved.folder,
            kernel=self._kernel,
            source=self._source,
            rules=self._rules,
            program=program,
            calls=expected.calls,
            expected={place: _bounded(each) for place, each in expected.judged.items() if each.has_reference},
            states=expected.states,
            replication=replication,
            writable=expected.writable,
        )
        return write_script(scene)

    def _whole_or_pattern(self) -> tuple[Program, Expected, Replication | None]:
        if elements(self._rules, self._case) <= self._budget.inputs:
            with suppress(TooCostly, torch.OutOfMemoryError):
                return *self._followed(self._case), None
        replicator, narrow = Replicator(self._expectations), self._budget
        self._budget = narrow.at_least(NOMINAL_PATTERN)
        if planned := replicator.plan(self._case, narrow) or replicator.plan(self._case, self._budget):
            return *self._followed(planned[0]), planned[1]
        self._budget = narrow.at_least(NOMINAL_WHOLE)
        if not self._needs_reference or elements(self._rules, self._case) > self._budget.inputs:
            raise TooCostly
        return *self._followed(self._case), None

    @property
    def _needs_reference(self) -> bool:
        return bool(self._saved.finding.diagnostics) or self._saved.finding.kind is Kind.WRONG_OUTPUT

    def _without_reference(self) -> tuple[Program, Expected]:
        """For a fault that a sample of the blocks showed by itself."""
        if self._needs_reference or not can_sample(self._rules, self._case):
            raise TooCostly
        calls = {self._case.key: sampled_call(self._rules, self._case)}
        return program_of(self._rules, self._case), Expected(calls, {}, frozenset(self._rules.tensors), {})

    def _followed(self, case: Case) -> tuple[Program, Expected]:
        program, weights = program_of(self._rules, case), {}
        for each in cases_about_weights(program, self._expectations, self._budget):
            matching = self._kernel.built(self._rules.init_arguments(each)).matching
            weights[each.key] = Weights(
                frozenset(matching.pairs),
                matching.can_vary,
                matching.buffers if case is self._case else frozenset(),
            )
        calls = calls_of(program, self._expectations, self._budget, weights)
        return program, follow(program, calls, self._expectations, self._budget, weights)


def _bounded(expectation: Expectation) -> dict[str, Bounded]:
    bound, native = Bound(expectation.runs, expectation.arithmetic), expectation.runs.native()
    bound.hold_exact(native)
    bound.finish()
    return {
        label: Bounded(
            truth.cpu(), bound.of(label, native[label].dtype).cpu(), expectation.runs.dtypes[label]
        )
        for label, truth in bound.truth.items()
    }


def main(front: Channel, _server: int) -> None:
    request: Request = front.receive()
    try:
        front.send(_Exporter(request).export())
    except WarpcheckError as error:
        front.send(error)
    except (TooCostly, MemoryError):
        front.send(WarpcheckError("its case is too large to export here; use `warpcheck replay`"))
    except Exception as error:
        front.send(WarpcheckError(describe(error, request.address.file)))
