"""Seconds from a pair file to its first judged case, with torch already imported.

    python -m benchmarks.first_case FILE

That covers inferring the space, building whatever the cache lacks, opening the device and the case itself.
"""

import sys
import time
from contextlib import closing

from benchmarks.engine import open_executor
from warpcheck.apps.options import resolve
from warpcheck.apps.running import address_of, working_root
from warpcheck.engine.client import start_server
from warpcheck.engine.phases.baseline import candidates
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import Child, Limits
from warpcheck.model.case import Case
from warpcheck.model.settings import Request


def main(front: Channel, server: int) -> None:
    """In a process of the fork server."""
    request, start = front.receive(), time.monotonic()
    with open_executor(request, front, server) as executor:
        nominal = Case(dims=executor.log.rules.nominal, dtype=executor.log.rules.dtypes[0])
        if not any(executor.trial(case).judged for case in candidates(executor.log.rules, nominal)):
            sys.exit("no small case could be judged")
        front.send(time.monotonic() - start)


def seconds_to_first_case(file: str) -> float:
    with start_server() as server, closing(Child(server.spawn("benchmarks.first_case"))) as child:
        child.send(Request(address=address_of(file), settings=resolve({}, working_root())))
        while not isinstance(seconds := child.receive(Limits(seconds=600)), float):
            pass
    return seconds


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(f"{seconds_to_first_case(sys.argv[1]):.2f}")
