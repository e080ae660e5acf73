"""The kernel worker: the only process that builds and calls the kernel."""

import gc
import signal
import socket
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

from warpcheck.execution.devices import open_device
from warpcheck.execution.devices.base import Device
from warpcheck.execution.devices.triton_compiles import without_waiting
from warpcheck.execution.devices.triton_record import record
from warpcheck.execution.devices.triton_tuning import configuration_count, pin_configuration
from warpcheck.execution.job import Answer, Job, Reply, Seen
from warpcheck.execution.tracing import python
from warpcheck.execution.tracing.recorder import recorder
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import Compiling
from warpcheck.execution.workers.interpreter import Interpreter
from warpcheck.execution.workers.models import Models
from warpcheck.execution.workers.sampled import SampledInterpreter
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.transport import send_tensors_raw
from warpcheck.formats.running import describe
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenKernel, DeviceBusy, WarpcheckError
from warpcheck.model.observation import AFTER_LAUNCH, Observation
from warpcheck.model.trial import Traits
from warpcheck.oracle.exhaustion import is_out_of_memory
from warpcheck.oracle.outputs import Outputs
from warpcheck.oracle.precision import choose_plain_backends
from warpcheck.oracle.reference import Weights
from warpcheck.toolchain.activity import is_building, on_compiling
from warpcheck.toolchain.cache import cache_root
from warpcheck.toolchain.failures import last_build_error
from warpcheck.toolchain.intercept import before_each_build
from warpcheck.toolchain.origins import COMPILED
from warpcheck.toolchain.request import BuildRequest
from warpcheck.toolchain.tampering import tamper


@dataclass(frozen=True)
class Worker:
    device: Device
    models: Models
    address: Address
    own_builds: frozenset[str]
    """The device's own libraries, which are no sign of a kernel."""

    def run_ahead(self, job: Job) -> Reply:
        with without_waiting() as has_left_out:
            reply = self.run(job)
            is_spoiled = has_left_out()
        reply = self.run(job) if is_spoiled and reply.observation.healthy else reply
        self.device.spare_memory()
        return reply

    def run(self, job: Job) -> Reply:
        reply = self._run(job)
        if not (job.hands_back_memory and reply.observation.healthy):
            return reply
        # An error's traceback holds the call's tensors in a cycle.
        if not reply.answers:
            gc.collect()
        return replace(reply, holds_memory=not self.device.spare_memory())

    def _run(self, job: Job) -> Reply:
        interpreter = (SampledInterpreter if job.is_sampled else Interpreter)(self.device, self.models, job)
        answers: list[Answer] = []
        error: BaseException | None = None
        symptom = None
        pin_configuration(job.program.case.config)
        started = time.monotonic()
        python.start_job()
        self.device.begin(job.program.conditions)
        try:
            answers = interpreter.run()
        except Seen as seen:
            symptom = seen.symptom
        except Exception as raised:
            error = raised
        observation = self.device.finish(error)
        _raise_build_failure(error, observation)
        # A table that a launch should have filled may stay in the process.
        is_healthy = observation.healthy
        observation = replace(observation, healthy=is_healthy and not job.program.conditions.skip_launches)
        matching = interpreter.matching
        self.models.operators.update()
        uses_triton = "triton.language" in sys.modules
        recorder.add_sources(COMPILED)
        # What loading and constructing reach counts for the call that follows.
        trace, atlas = recorder.take(observation.steps, keep_points=len(job.program.steps) == 1 and not error)
        reply = Reply(
            observation=observation,
            trace=trace,
            atlas=atlas,
            store=tuple(map(str, recorder.known(interpreter.store))),
            error=None if error is None else self._in_words(error, observation),
            symptom=symptom,
            weights=Weights(frozenset(matching.pairs), matching.can_vary, matching.buffers),
            notes=(*matching.notes, *interpreter.notes, *record.notes, *_swallowed_failure()),
            seconds=time.monotonic() - started,
            traits=Traits(
                configurations=configuration_count(),
                uses_triton=uses_triton,
                is_module=interpreter.has_modules,
                has_operators=bool(self.models.operators.names),
                has_launched=bool(observation.launches),
                has_compiled_code=observation.launches != 0
                or uses_triton
                or _loaded_builds() != self.own_builds,
                build_failed=last_build_error() is not None,
            ),
        )
        if error or symptom or observation.fault or observation.unaffordable or not is_healthy:
            return reply
        on_cpu = tuple(
            replace(answer, outputs=_on_cpu(answer.outputs), pieces=tuple(map(_on_cpu, answer.pieces)))
            for answer in answers
        )
        return replace(reply, symptom=interpreter.untouched.symptom(), answers=on_cpu)

    def _in_words(self, error: BaseException, observation: Observation) -> str:
        said = describe(error, self.address.kernel_file or self.address.file)
        launch = observation.failed_launch if "CUDA" in said else ""
        return f"{said}{AFTER_LAUNCH}{launch} failed" if launch else said


def _on_cpu(outputs: Outputs) -> Outputs:
    return {label: out.detach().cpu() for label, out in outputs.items()}


def _loaded_builds() -> frozenset[str]:
    root = str(cache_root())
    mapped = Path("/proc/self/maps").read_text().splitlines()
    return frozenset(line[line.index(root) :] for line in mapped if root in line)


def _raise_build_failure(error: BaseException | None, observation: Observation) -> None:
    """Some kernels are built at their first call."""
    if isinstance(error, BrokenKernel | WarpcheckError) and not observation.unsupported:
        raise error
    failure = last_build_error()
    if isinstance(failure, WarpcheckError):
        raise failure


def _swallowed_failure() -> list[str]:
    failure = last_build_error()
    return [] if failure is None else [f"a build failed, and the file went on without it: {failure}"]


def _opened(setup: Setup) -> Device:
    try:
        return open_device(setup.device, setup.gpu, setup.stock_allocator, setup.has_own_streams)
    except WarpcheckError:
        raise
    except Exception as error:
        # No code of the user's has run yet, so this must not be taken for a kernel that fails to load.
        raise WarpcheckError(f"the device `{setup.device}` cannot be opened: {error!r}") from None


def main(channel: Channel, _server: int | None = None) -> None:
    send_tensors_raw()
    setup: Setup = channel.receive()
    on_compiling(lambda active: channel.send(Compiling(active, is_building())))

    def announce(request: BuildRequest) -> None:
        if request.gist in setup.refusals:
            raise BrokenKernel(setup.refusals[request.gist])
        channel.send(request)

    before_each_build(announce)
    try:
        device = _opened(setup)
        choose_plain_backends()
        python.prepare()
        own_builds = _loaded_builds()
        tamper(setup.address.tampering)
        worker = Worker(device, Models(setup.address), setup.address, own_builds)
        channel.send(None)
        while True:
            channel.send((worker.run_ahead if setup.is_ahead else worker.run)(channel.receive()))
    except EOFError:
        return
    except Exception as error:
        if is_out_of_memory(error) and not isinstance(error, DeviceBusy):
            # As the system ends a process that it has no room for. Any other end is the kernel's fault.
            print(error, file=sys.stderr, flush=True)
            signal.raise_signal(signal.SIGKILL)
        if not isinstance(error, BrokenKernel | WarpcheckError):
            raise
        channel.send(error)


if __name__ == "__main__":
    main(Channel(socket.socket(fileno=int(sys.argv[1]))))
