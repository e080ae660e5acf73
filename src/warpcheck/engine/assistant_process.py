"""An assistant's own process. It loads the file as its searcher did, and prepares the cases it is sent."""

from contextlib import closing, suppress
from pickle import PickleBuffer

from warpcheck.engine.check import TargetCheck
from warpcheck.engine.searcher import load, spawner_for
from warpcheck.execution.ahead.orders import packed
from warpcheck.execution.clock import Clock
from warpcheck.execution.workers.channel import Channel


def main(searcher: Channel, server: int) -> None:
    request, variant, setup = searcher.receive()
    spawner, clock = spawner_for(server), Clock(searcher)
    (subject,) = load(request)
    check = TargetCheck(subject, request, spawner, clock, lambda _: None)
    check.pool.restart(setup)
    executor, answer = check.executor(variant), None
    with closing(check.pool):
        while True:
            searcher.send(answer or PickleBuffer(bytearray()))
            prepared, answer = executor.prepare(searcher.receive()), None
            # A case may hold what cannot be sent, such as a lambda. The searcher then does it all.
            with suppress(Exception):
                answer = prepared and packed(prepared, executor.expectations.shared)
