"""`warpcheck export`, and `warpcheck emulate`, which runs an exported script where there is no GPU."""

import json
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from warpcheck.apps import flags
from warpcheck.apps.options import resolve
from warpcheck.apps.running import complain, working_root
from warpcheck.apps.saved import saved_folders
from warpcheck.engine.client import start_server
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.settings import Settings
from warpcheck.model.vocabulary import Verdict
from warpcheck.report.export import client
from warpcheck.report.findings import plain, plain_code, shown_path
from warpcheck.report.script import script_header
from warpcheck.store import failures
from warpcheck.store.files import write_atomically

# A script makes several calls under one budget, and whoever runs it can wait.
_EFFORT = 32

Schedule = StrEnum("Schedule", ["forward", "reversed", "shuffled"])
Guard = StrEnum("Guard", ["after", "before"])


def script_for(server: ForkServer, folder: Path, settings: Settings) -> str:
    """Also writes the tensors that are too long for the script into `folder`."""
    saved = failures.load(folder)
    exported = client.export(server, saved, settings)
    if exported.data:
        write_atomically(folder / failures.SCRIPT_DATA, exported.data)
    return f"{script_header(saved.finding)}\n{exported.code}"


def export(
    path: Annotated[Path, typer.Argument(help="One saved failure; with --save, also a folder of them.")],
    save: Annotated[
        bool, typer.Option("--save", help=f"Write {failures.SCRIPT} into each failure's folder instead.")
    ] = False,
    device: flags.Device = None,
) -> None:
    """Print a saved failure as a script that needs only torch and your own code."""
    folders, settings = saved_folders(path), resolve({"device": device}, working_root())
    if len(folders) > 1 and not save:
        raise WarpcheckError(
            f"{path} holds {len(folders)} failures. Name one, or export them all with --save."
        )
    verdict = Verdict.PASS
    with start_server() as server:
        for folder in folders:
            try:
                script = script_for(server, folder, settings)
            except WarpcheckError as error:
                complain(str(error))
                verdict = Verdict.UNCHECKED
                continue
            if save:
                write_atomically(folder / failures.SCRIPT, script.encode())
                print(plain(shown_path(folder / failures.SCRIPT)))
            else:
                sys.stdout.buffer.write(plain_code(script).encode())
            if failures.SCRIPT_DATA in script:
                complain(f"the script reads its longer tensors from {folder / failures.SCRIPT_DATA}")
    raise typer.Exit(verdict.exit_code)


def emulate(
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A Python script.")],
    races: Annotated[bool, typer.Option("--races", help="Track every access, to find races.")] = False,
    schedule: Annotated[Schedule, typer.Option(help="The order of warps and blocks.")] = Schedule.forward,
    guard: Annotated[Guard, typer.Option(help="Which end of each tensor is guarded.")] = Guard.after,
) -> None:
    """Run a script with the emulator for its GPU. Exits with 1 if it raises or the emulator sees a fault."""
    conditions = json.dumps({"find_races": races, "schedule": schedule, "guard": guard, "effort": _EFFORT})
    # In place of this process, so that a debugger follows, and the script has the terminal.
    module = "warpcheck.apps.emulated_script"
    os.execv(sys.executable, [sys.executable, "-P", "-m", module, str(script), conditions])
