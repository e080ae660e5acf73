"""The time from a call that crashes to the next judged case, against starting Python and torch again.

    python -m benchmarks.recovery

The kernel poisons its CUDA context on a GPU, and aborts its process elsewhere. Crashes are half a second
apart, as when a search meets one now and then. The first ones find no spare worker ready.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import closing

import torch

import warpcheck as wc
from benchmarks.engine import open_executor
from warpcheck.apps.options import resolve
from warpcheck.apps.running import address_of, working_root
from warpcheck.engine.client import start_server
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import Child, Limits
from warpcheck.model.case import Case
from warpcheck.model.settings import Request

CRASHES, RESTARTS, PAUSE_SECONDS = 7, 3, 0.5


def crashes_at_one(x: torch.Tensor) -> torch.Tensor:
    if len(x) > 1:
        return x * 2
    return x[x.new_ones(1, dtype=torch.long)] if torch.version.cuda and x.is_cuda else os.abort()


space = wc.Space(dims={"n": 8}, inputs={"x": wc.tensor("n")})
double = wc.Target(reference=lambda x: x + x, kernel=crashes_at_one, space=space)


def main(front: Channel, server: int) -> None:
    """In a process of the fork server."""
    times = []
    with open_executor(front.receive(), front, server) as executor:
        for seed in range(CRASHES):
            right = Case(dims={"n": 8}, dtype="float32", seed=seed)
            assert executor.trial(right).passed
            time.sleep(PAUSE_SECONDS)
            start = time.monotonic()
            crashed = executor.trial(right.resized(n=1))
            assert crashed.failed_badly and crashed.lost_worker
            assert executor.trial(right.resized(n=2)).passed
            times.append(time.monotonic() - start)
    front.send(times)


def restart_seconds(device: str) -> float:
    start = time.monotonic()
    subprocess.run(
        [sys.executable, "-c", f"import torch; torch.ones(1, device={device!r}).item()"], check=True
    )
    return time.monotonic() - start


def compare() -> None:
    settings = resolve({}, working_root())
    with start_server() as server, closing(Child(server.spawn("benchmarks.recovery"))) as child:
        child.send(Request(address=address_of(__file__), settings=settings))
        while not isinstance(times := child.receive(Limits(seconds=600)), list):
            pass
    print(settings.device_label)
    print(f"recovery: a median of {statistics.median(times):.2f} s, and {max(times):.2f} s at the most")
    print("  in turn:", ", ".join(f"{seconds:.2f}" for seconds in times))
    restarts = [restart_seconds("cuda" if settings.device == "cuda" else "cpu") for _ in range(RESTARTS)]
    print(f"a new Python with torch: a median of {statistics.median(restarts):.2f} s")


if __name__ == "__main__":
    compare()
