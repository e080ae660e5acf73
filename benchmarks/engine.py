"""The executor without a search, for benchmarks that choose their own cases."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from warpcheck.engine.check import TargetCheck
from warpcheck.engine.searcher import load, spawner_for
from warpcheck.execution.clock import Clock
from warpcheck.execution.executor import Executor
from warpcheck.execution.workers.channel import Channel
from warpcheck.formats.base import spaces_of
from warpcheck.model.settings import Request


@contextmanager
def open_executor(request: Request, front: Channel, server: int) -> Iterator[Executor]:
    """Call it in a process of the fork server's, which it turns into a searcher of the first variant."""
    spawner, clock = spawner_for(server), Clock(front)
    (subject,) = load(request)
    clock.start(subject.name)
    check = TargetCheck(subject, request, spawner, clock, front.send)
    executor = check.executor(next(iter(spaces_of(subject))))
    with closing(check.pool), check.assisted(executor):
        yield executor
