"""`warpcheck check`."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from warpcheck.apps import flags
from warpcheck.apps.options import new_run_id, resolve
from warpcheck.apps.running import address_of, run_requests, unchecked_on_error, working_root
from warpcheck.engine.client import Search, start_server
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.result import RESULT_FORMAT
from warpcheck.model.settings import Request
from warpcheck.report.findings import plain_code


def check(
    file: flags.File,
    kernel_file: flags.KernelFile = None,
    device: flags.Device = None,
    budget: flags.Budget = None,
    cases: flags.Cases = None,
    seed: flags.Seed = None,
    reports: flags.Reports = None,
    fail_on: flags.FailOn = None,
    precision: flags.Precision = None,
    skip_probe: flags.SkipProbe = None,
    profile: flags.Profile = None,
    gradients: flags.Gradients = False,
    cast: flags.Cast = None,
    extension: flags.Extension = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The cores to keep busy. Default: all")
    ] = None,
    as_json: flags.Json = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print the inferred space as Python instead.")
    ] = False,
) -> None:
    """Check a kernel against its reference. Exits with 0 for a pass, 1 for a failure, 2 if it could not."""
    given = flags.given(locals())
    with unchecked_on_error(as_json, (kernel_file or Path(file)).stem):
        address, cores = address_of(file, kernel_file), jobs or len(os.sched_getaffinity(0))
        request = Request.of(address, replace(resolve(given, working_root()), cores=cores))
        if not explain:
            raise run_requests([request], as_json)
        with start_server() as server:
            search = Search(server, replace(request, explain=True), new_run_id())
            problems = [problem for result in search.carry_out() for problem in result.problems]
        if search.explanation is None:
            raise WarpcheckError("\n".join(problems))
        text = search.explanation
        told = json.dumps({"format": RESULT_FORMAT, "explanation": text}) if as_json else text.rstrip("\n")
        print(plain_code(told))
