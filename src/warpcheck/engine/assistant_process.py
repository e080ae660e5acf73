"""An assistant's own process. It loads the file as its searcher did, and prepares the cases it is sent."""

from contextlib import closing, suppress
from pickle import PickleBuffer

from warpcheck.engine.check import expectations_for
from warpcheck.engine.searcher import load, spawner_for
from warpcheck.execution.ahead.assignments import packed
from warpcheck.execution.ahead.preparing import prepare
from warpcheck.execution.clock import Clock
from warpcheck.execution.comparison import Comparison
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.pool import WorkerPool


def main(searcher: Channel, server: int) -> None:
    request, variant, setup, runs_kernel = searcher.receive()
    spawner, clock = spawner_for(server), Clock(searcher)
    pool = WorkerPool(spawner, setup, clock.wait)
    # Its worker loads the file meanwhile.
    pool.prepare_spares(int(runs_kernel))
    (subject,) = load(request)
    expectations = expectations_for(subject, request, variant)
    comparison = Comparison(expectations, pool, clock, request.settings.device, lambda _: None)
    answer = None
    with closing(pool):
        while True:
            searcher.send(answer or PickleBuffer(bytearray()))
            prepared, answer = prepare(searcher.receive(), expectations, comparison), None
            # A case may hold what cannot be sent, such as a lambda. The searcher then does it all.
            with suppress(Exception):
                answer = prepared and packed(prepared, expectations.shared)
