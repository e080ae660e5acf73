"""The engine's runner without its search, for benchmarks that choose their own cases."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

from warpcheck.engine.request import Request
from warpcheck.engine.searcher import prepare_process
from warpcheck.execution.clock import Clock
from warpcheck.execution.runner import Runner
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.pool import WorkerPool
from warpcheck.execution.workers.setup import Setup
from warpcheck.execution.workers.spawning import Spawner
from warpcheck.formats.load import load_subjects
from warpcheck.formats.subject import spaces_of
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Precision
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.precision import choose_plain_backends


@contextmanager
def open_runner(request: Request, front: Channel, server: int) -> Iterator[Runner]:
    """Call it in a process of the fork server's, which it turns into a searcher."""
    spawner = Spawner(socket.socket(fileno=server), freeze_environment=True)
    prepare_process(request)
    (subject,) = load_subjects(request.address)
    choose_plain_backends()
    device, rules, clock = request.settings.device, Rules(spaces_of(subject)[""]), Clock(front)
    clock.start(subject.name, None)
    expectations = Expectations(
        subject.target,
        rules,
        request.address.file,
        Precision.FLOAT32,
        device == "cuda",
        subject.from_pair_file,
    )
    with closing(
        WorkerPool(spawner, Setup(address=request.address, device=device, gpu=0), clock.beat)
    ) as pool:
        yield Runner(expectations, pool, clock, device)
