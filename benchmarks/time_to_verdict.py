"""How long `warpcheck check` takes to its first failure and to its verdict, beside another release.

    python -m benchmarks.time_to_verdict FILE... [--beside SRC] [--flags "--budget 100"] [--cold]

SRC is the `src` folder of another checkout. Checks run one at a time, and times include starting Python and
any build, so run each file once before. `--cold` gives each check an empty Triton cache.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from benchmarks.memory import peaks, sampling


def measure(file: Path, flags: list[str], source: Path | None, *, is_cold: bool) -> str:
    with TemporaryDirectory() as scratch, TemporaryFile() as printed:
        environment = dict(os.environ)
        if source is not None:
            environment["PYTHONPATH"] = os.pathsep.join([str(source), environment.get("PYTHONPATH", "")])
        if is_cold:
            environment["TRITON_CACHE_DIR"] = f"{scratch}/triton"
        command = [sys.executable, "-P", "-m", "warpcheck", "check", str(file), "--seed=1", "--json", *flags]
        start, first = time.monotonic(), "none printed before the verdict"
        with (
            subprocess.Popen(
                command, cwd=scratch, env=environment, stdout=printed, stderr=subprocess.PIPE
            ) as check,
            sampling(lambda: [psutil.Process(check.pid)]) as samples,
        ):
            assert check.stderr is not None
            times = [time.monotonic() - start for line in check.stderr if b": found " in line]
            seconds, first = time.monotonic() - start, f"the first after {times[0]:.1f} s" if times else first
        printed.seek(0)
        result = json.load(printed)
    told = f"{result['verdict']} after {seconds:.1f} s, {result['cases']['judged']:,} cases judged"
    return f"{told}; {len(result['findings'])} findings, {first}; peak {peaks(samples)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--beside", type=Path, metavar="SRC")
    parser.add_argument("--flags", type=shlex.split, default=[])
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    for file in options.files:
        for source in [None, *([options.beside.absolute()] if options.beside else [])]:
            told = measure(file.absolute(), options.flags, source, is_cold=options.cold)
            print(f"{file.stem}, {'the other release' if source else 'this one'}: {told}", flush=True)


if __name__ == "__main__":
    main()
