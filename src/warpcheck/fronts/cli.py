"""The `warpcheck` command."""

import signal
import sys

import typer

from warpcheck.core.errors import WarpcheckError
from warpcheck.core.vocabulary import Verdict
from warpcheck.fronts.check import check
from warpcheck.fronts.doctor import doctor
from warpcheck.fronts.export import emulate, export
from warpcheck.fronts.init import init
from warpcheck.fronts.mutate.command import mutate
from warpcheck.fronts.report import report
from warpcheck.fronts.running import complain
from warpcheck.fronts.saved import accept, replay
from warpcheck.fronts.sweep.command import sweep

app = typer.Typer(
    help="Checks that a GPU kernel computes what its PyTorch reference computes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (check, replay, sweep, mutate, accept, report, export, emulate, init, doctor):
    app.command()(command)


def main() -> None:
    # A CI runner cancels a job with SIGTERM, and what was found should be kept then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="warpcheck")
    except (WarpcheckError, OSError) as error:
        complain(str(error))
        sys.exit(Verdict.UNCHECKED.exit_code)
