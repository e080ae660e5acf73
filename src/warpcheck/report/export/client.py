"""The front's side of an export. Importing this does not import torch."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from warpcheck.execution.workers.child import Child, Limits, Stopped
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.settings import Request, Settings
from warpcheck.store.failures import SavedFailure

_EXPORTER = "warpcheck.report.export.exporter"
_SECONDS = 300


@dataclass(frozen=True)
class Exported:
    code: str
    data: bytes
    """The tensors that are too long to print. The script reads them from the failure's folder."""


def export(server: ForkServer, saved: SavedFailure, settings: Settings) -> Exported:
    """Loads the user's file and runs the reference, in another process. The kernel is never called."""
    folder: Path = saved.folder.absolute()
    with closing(Child(server.spawn(_EXPORTER))) as exporter:
        exporter.send(Request(address=saved.address, settings=settings, replay=(folder,)))
        try:
            answer = exporter.receive(Limits(_SECONDS, psutil.virtual_memory().total * 0.75))
        except Stopped as stopped:
            answer = WarpcheckError(f"the process that runs its reference {stopped}")
    if isinstance(answer, WarpcheckError):
        raise WarpcheckError(f"{folder} cannot be exported: {answer}")
    return answer
