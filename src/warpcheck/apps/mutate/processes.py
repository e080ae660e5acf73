"""The front's side of `mutate`: shares the mutants among processes, and gathers what those say."""

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from queue import SimpleQueue

from warpcheck.execution.workers.child import Child, Limits, Stopped
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.events import Done
from warpcheck.model.settings import Request

TESTER = "warpcheck.apps.mutate.tester"
_BETWEEN_SIGNS_OF_LIFE = Limits(seconds=180)


@dataclass(frozen=True, kw_only=True)
class MutationRequest:
    request: Request
    most: int | None = None
    """For each target."""
    only: tuple[str, ...] = ()
    """Ids of mutants, or kinds of change."""
    done: tuple[str, ...] = ()
    """Ids of mutants that an earlier run has tried."""
    job: int = 0
    jobs: int = 1


@dataclass(frozen=True, kw_only=True)
class Original:
    """What the gate made of a target's own source. It comes before that target's mutants."""

    target: str
    cases: int
    """Those that were judged. A mutant that survives gets as many."""
    findings: int
    mutants: int
    chosen: int


def messages(server: ForkServer, asked: MutationRequest, module: str = TESTER) -> Iterator[object]:
    """The processes end with the server, if they have not ended before."""
    inbox: SimpleQueue[object] = SimpleQueue()

    def relay(child: Child) -> None:
        try:
            with closing(child):
                while not isinstance(message := child.receive(_BETWEEN_SIGNS_OF_LIFE), Done):
                    inbox.put(message)
        except Stopped as stopped:
            inbox.put(WarpcheckError(f"{asked.request.address.file}: the process that mutates it {stopped}"))
        except WarpcheckError as error:
            inbox.put(error)
        finally:
            inbox.put(Done())

    for job in range(asked.jobs):
        child = Child(server.spawn(module))
        child.send(replace(asked, job=job))
        threading.Thread(target=relay, args=[child], daemon=True).start()
    for _ in range(asked.jobs):
        while not isinstance(message := inbox.get(), Done):
            yield message
