"""The exporter: a process like the searcher, which makes a saved case's tensors and expected results."""

from contextlib import suppress
from dataclasses import replace

import torch

from warpcheck.engine.request import Request
from warpcheck.engine.searcher import prepare_process
from warpcheck.execution.job import Replication
from warpcheck.execution.probes.registry import earlier_of, probe_of
from warpcheck.execution.replicator import Replicator
from warpcheck.execution.workers.channel import Channel
from warpcheck.formats.load import load_subjects
from warpcheck.formats.running import describe
from warpcheck.formats.subject import spaces_of
from warpcheck.inputs.call import Call
from warpcheck.inputs.reach import misfit, tensor_sizes
from warpcheck.inputs.weights import INITIAL
from warpcheck.model.budget import LARGE, NETWORK
from warpcheck.model.case import UPSTREAM, WEIGHTS, Case
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.space import Rules, with_gradients
from warpcheck.model.vocabulary import Precision
from warpcheck.oracle.bound import Bound
from warpcheck.oracle.expectations import Expectation, Expectations
from warpcheck.oracle.precision import choose_plain_backends
from warpcheck.oracle.watch import TooCostly
from warpcheck.report.export.client import Exported
from warpcheck.report.export.kernel import Kernel
from warpcheck.report.export.scene import Expected, Scene
from warpcheck.report.export.script import write_script
from warpcheck.report.export.source import Source
from warpcheck.store import failures
from warpcheck.triage import evidence


class _Exporter:
    def __init__(self, request: Request) -> None:
        self._saved = failures.load(request.replay[0])
        self._case = case = self._saved.finding.case
        subject = load_subjects(request.address)[0]
        choose_plain_backends()
        if (space := spaces_of(subject).get(case.variant)) is None:
            raise WarpcheckError(f"the target has no variant `{case.variant}`")
        rules = Rules(with_gradients(space) if subject.from_pair_file and case.grads else space)
        if (reason := misfit(rules, case)) is not None:
            raise WarpcheckError(reason)
        device = request.settings.device
        precision = Precision(self._saved.precision or subject.target.precision or Precision.FLOAT32)
        self._expectations = Expectations(
            subject.target, rules, request.address.file, precision, device == "cuda", subject.from_pair_file
        )
        self._budget = LARGE[device].at_least(NETWORK)
        self._kernel = Kernel(request.address, subject)
        self._source = Source(request.address, subject)

    def export(self) -> Exported:
        evidence.use_saved_tensors(self._expectations, self._saved, self._case)
        call, expectation, replication = self._whole_or_block()
        if self._expectations.draws_random_numbers:
            raise WarpcheckError(
                "the reference draws random numbers, and only `warpcheck replay` gives the kernel the same"
            )
        earlier = earlier_of(self._case)
        scene = Scene(
            finding=self._saved.finding,
            folder=self._saved.folder,
            kernel=self._kernel,
            source=self._source,
            call=call,
            earlier=None if earlier is None else self._call(earlier, is_earlier=True)[0],
            expected=_expected(expectation),
            replication=replication,
            writable=frozenset(expectation.runs.written)
            | {name for name, part in self._expectations.rules.tensors.items() if part.scratch}
            | ({UPSTREAM} if self._expectations.target.scratch_upstream else set()),
        )
        return write_script(scene)

    def _whole_or_block(self) -> tuple[Call, Expectation, Replication | None]:
        case, rules = self._case, self._expectations.rules
        if sum(tensor_sizes(rules, case)) <= self._budget.inputs:
            with suppress(TooCostly, torch.OutOfMemoryError):
                return *self._call(case), None
        if (planned := Replicator(self._expectations).plan(case, self._budget)) is None:
            raise TooCostly
        return *self._call(planned[0]), planned[1]

    def _call(self, case: Case, *, is_earlier: bool = False) -> tuple[Call, Expectation]:
        rules, about_weights = self._expectations.rules, probe_of(self._case).needs == "weights"
        matching = self._kernel.built(rules.init_arguments(rules.known(case.dims, case.choices))).matching
        sets_weights = about_weights or (case.weights != INITIAL and not is_earlier)
        call = self._expectations.call(case, self._budget, matching.can_vary if sets_weights else frozenset())
        shared = frozenset(matching.pairs if WEIGHTS in case.grads else ())
        expectation = self._expectations.expect(call, self._budget, shared)
        return replace(call, upstream=expectation.call.upstream), expectation


def _expected(expectation: Expectation) -> dict[str, Expected]:
    bound, native = Bound(expectation.runs, expectation.arithmetic), expectation.runs.native()
    for _ in bound.stages():
        pass
    return {
        label: Expected(truth.cpu(), bound.of(label, native[label].dtype).cpu(), native[label].dtype)
        for label, truth in bound.truth.items()
    }


def main(front: Channel, _server: int) -> None:
    request: Request = front.receive()
    try:
        prepare_process(request)
        front.send(_Exporter(request).export())
    except WarpcheckError as error:
        front.send(error)
    except (TooCostly, MemoryError):
        front.send(WarpcheckError("its case is too large for this device; export it where it was found"))
    except Exception as error:
        front.send(WarpcheckError(describe(error, request.address.file)))
