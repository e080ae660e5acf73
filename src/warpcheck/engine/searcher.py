"""The searcher: a process that loads an address with builds stubbed, and checks each of its targets."""

import resource
import socket

from hypothesis.configuration import set_hypothesis_home_dir

from warpcheck.engine.check import TargetCheck
from warpcheck.execution.clock import Clock
from warpcheck.execution.devices import confine_to_gpu
from warpcheck.execution.devices.pretend_cuda import pretend_cuda
from warpcheck.execution.devices.triton_setup import prepare_triton
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import GIB
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.execution.workers.transport import send_tensors_raw
from warpcheck.formats.base import Subject
from warpcheck.formats.inference.placing import spare_the_compiler
from warpcheck.formats.load import format_of, load_subjects
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.events import Done, Finished
from warpcheck.model.settings import Request
from warpcheck.oracle.precision import choose_plain_backends
from warpcheck.toolchain.cache import cache_root
from warpcheck.toolchain.intercept import stub_builds

# One operation of a reference can ask for any amount. Past this it fails, and its case is skipped.
_MOST_MEMORY_WITHOUT_GPU = 12 * GIB


def spawner_for(server: int) -> Spawner:
    """Make it first: workers get the environment as the front had it, before the user's file changes it."""
    return Spawner(socket.socket(fileno=server), freeze_environment=True)


def load(request: Request) -> list[Subject]:
    """Turns this process into a searcher."""
    _prepare_process(request)
    subjects = load_subjects(request.address)
    choose_plain_backends()
    return subjects


def _prepare_process(request: Request) -> None:
    send_tensors_raw()
    # Hypothesis would otherwise leave a folder in the user's project.
    set_hypothesis_home_dir(cache_root() / "hypothesis")
    stub_builds()
    spare_the_compiler()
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
    spawner, clock = spawner_for(server), Clock(front)
    try:
        if request.explain:
            _prepare_process(request)
            front.send(Done(format_of(request.address).explain(request.address)))
            return
        subjects = load(request)
    except WarpcheckError as error:
        front.send(error)
        return
    for subject in subjects:
        if not clock.interrupted:
            front.send(Finished(TargetCheck(subject, request, spawner, clock, front.send).run()))
    front.send(Done())
