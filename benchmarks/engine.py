"""The engine's runner without its search, for benchmarks that choose their own cases."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

from warpcheck.core.space import Rules
from warpcheck.core.vocabulary import Precision
from warpcheck.loading.load import load_subjects
from warpcheck.loading.subject import spaces_of
from warpcheck.oracle.precision import choose_plain_backends
from warpcheck.search.clock import Clock
from warpcheck.search.expectations import Expectations
from warpcheck.search.order import Order
from warpcheck.search.runner import Runner
from warpcheck.search.searcher import prepare_process
from warpcheck.workers.channel import Channel
from warpcheck.workers.pool import WorkerPool
from warpcheck.workers.setup import Setup
from warpcheck.workers.spawning import Spawner


@contextmanager
def open_runner(order: Order, front: Channel, server: int) -> Iterator[Runner]:
    """Call it in a process of the fork server's, which it turns into a searcher."""
    spawner = Spawner(socket.socket(fileno=server), freeze_environment=True)
    prepare_process(order)
    (subject,) = load_subjects(order.address)
    choose_plain_backends()
    device, rules, clock = order.settings.device, Rules(spaces_of(subject)[""]), Clock(front)
    clock.start(subject.name, None)
    expectations = Expectations(
        subject.target, rules, order.address.file, Precision.FLOAT32, device == "cuda", subject.from_pair_file
    )
    with closing(WorkerPool(spawner, Setup(address=order.address, device=device, gpu=0), clock.beat)) as pool:
        yield Runner(expectations, pool, clock, device)
