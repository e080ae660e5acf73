"""Small cases a second: the engine with one worker, against a plain `@given` loop in one process.

    python -m benchmarks.throughput [--cases N] [--jobs N]

Both run the linear scan's kernel on float32 values, and pay for drawing from the same strategy. The plain
loop has one float64 reference and `assert_close`. The engine's own way of drawing gives larger cases, so it
is timed on those and on the plain loop's. Builds and start-up are left out.
"""

import argparse
import os
import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from benchmarks.engine import open_executor
from warpcheck.apps.options import resolve
from warpcheck.apps.running import address_of, working_root
from warpcheck.engine.client import start_server
from warpcheck.execution.devices import open_device
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import Child, Limits
from warpcheck.formats.base import spaces_of
from warpcheck.formats.load import load_subjects
from warpcheck.inputs.strategies import cases_around, draw_cases
from warpcheck.model.case import Case
from warpcheck.model.observation import Conditions
from warpcheck.model.settings import Request
from warpcheck.model.space import Rules

GATE = Path(__file__).parent.parent / "fuzz" / "linear_scan.py"
SMALLEST = Case(dims={"batch_size": 1, "seq_len": 1, "d_model": 1}, dtype="float32")
LONGEST = 128
BATCH, WARM_BATCHES = 60, 12


def small_cases(rules: Rules) -> st.SearchStrategy[Case]:
    return cases_around(rules, SMALLEST, {}).map(
        lambda case: case.resized(**{name: (size - 1) % LONGEST + 1 for name, size in case.dims.items()})
    )


def plain_loop(request: Request, count: int, front: Channel) -> list[Case]:
    device = open_device(request.settings.device, stock_allocator=True)
    (subject,) = load_subjects(request.address)
    target, ran = subject.target, []

    def check(case: Case) -> None:
        shape = tuple(case.dims.values())
        a, b = torch.randn(shape).sigmoid(), torch.randn(shape)
        device.begin(Conditions())
        got = target.kernel(a.to(device.torch_device), b.to(device.torch_device))
        device.finish(None)
        torch.testing.assert_close(got.cpu(), target.reference(a.double(), b.double()).float())
        ran.append(case)

    check(SMALLEST)
    front.send("start")
    chosen = settings(
        max_examples=count, phases=[Phase.generate], database=None, deadline=None, derandomize=True,
        suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    chosen(given(small_cases(Rules(spaces_of(subject)[""])))(check))()
    front.send("stop")
    front.receive()
    return ran[1:]


def engine(request: Request, count: int, given: list[Case], server: int, front: Channel) -> list[Case]:
    with open_executor(request, front, server) as executor:
        strategy, passed = small_cases(executor.log.rules), []
        # The first batches let the assistants start. A forecast runs this loop too, and tells no one.
        for batch in range(-WARM_BATCHES, count // BATCH):
            if batch == 0 and not executor.clock.is_detached:
                front.send("start")
            drawn = executor.log.drawn(str(batch), partial(draw_cases, strategy, BATCH, batch))
            cases = given[batch * BATCH :][:BATCH] if given and batch >= 0 else drawn
            passed += [case for case in cases if executor.trial(case, again=True).passed and batch >= 0]
        front.send("stop")
        front.receive()
    return passed


def main(front: Channel, server: int) -> None:
    """In a process of the fork server."""
    side, request, count, given = front.receive()
    ran = (
        plain_loop(request, count, front) if side == "plain" else engine(request, count, given, server, front)
    )
    front.send(ran)


def _now() -> tuple[float, float]:
    """Wall time, and the CPU time of everything that this process has started."""
    spent = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            spent += sum(process.cpu_times()[:2])
    return time.monotonic(), spent


def compare() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device")
    options = parser.parse_args()
    chosen = replace(resolve({"device": options.device}, working_root()), cores=options.jobs)
    request = Request(address=address_of(str(GATE)), settings=chosen)
    print(request.settings.device_label)
    message: Any = []
    with start_server() as server:
        for side in ("plain", "same cases", "own cases"):
            with closing(Child(server.spawn("benchmarks.throughput"))) as child:
                child.send((side, request, options.cases, message if side == "same cases" else []))
                marks = []
                while not isinstance(message := child.receive(Limits(seconds=600)), list):
                    marks += [_now()] if isinstance(message, str) else []
                    if message == "stop":
                        child.send(None)
            wall, cpu = (stop - start for start, stop in zip(*marks, strict=True))
            count = len(message)
            print(f"{side:10} {count} cases: {count / wall:.0f} a second, {count / cpu:.0f} a CPU second")


if __name__ == "__main__":
    compare()
