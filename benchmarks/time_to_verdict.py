"""How long `warpcheck check` takes to its first failure and to its verdict, in one release or in several.

    python -m benchmarks.time_to_verdict FILE... [--sources src OTHER/src] [--flags="--budget 100"] [--cold]

Checks run one at a time, and times include starting Python and any build, so run each file once before.
`--cold` gives each check an empty Triton cache. `benchmarks.sample_faults` can read what `--out` gets.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from benchmarks.memory import peaks, sampling
from benchmarks.rows import Row, append_row

SOURCE = Path(__file__).resolve().parents[1] / "src"


def measure(file: Path, source: Path, options: argparse.Namespace) -> Row:
    command = [sys.executable, "-P", "-m", "warpcheck", "check", str(file), "--seed=1", "--json"]
    with TemporaryDirectory() as scratch, TemporaryFile() as printed:
        added = {"PYTHONPATH": os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))}
        added |= {"TRITON_CACHE_DIR": f"{scratch}/triton"} if options.cold else {}
        start = time.monotonic()
        check = subprocess.Popen(
            [*command, *options.flags],
            cwd=scratch,
            env=os.environ | added,
            stdout=printed,
            stderr=subprocess.PIPE,
        )
        interruption = threading.Timer(options.limit, check.send_signal, [signal.SIGINT])
        interruption.start()
        with check, sampling(lambda: [psutil.Process(check.pid)]) as samples:
            times = [time.monotonic() - start for line in check.stderr or () if b": found " in line]
            seconds = time.monotonic() - start
        interruption.cancel()
        printed.seek(0)
        result = json.load(printed)
    return result | {"seconds": round(seconds, 1), "first": min(times, default=None), "peaks": peaks(samples)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--sources", type=Path, nargs="+", default=[SOURCE], help="`src` of each release")
    parser.add_argument("--flags", type=shlex.split, default=[])
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--limit", type=float, default=3600, help="seconds until a check is interrupted")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    # A shell starts its background jobs with Ctrl-C ignored, and a check would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for file in options.files:
        for source in options.sources:
            row = measure(file.absolute(), source.absolute(), options)
            if options.out:
                append_row(options.out, row)
            first = f", the first failure after {row['first']:.1f} s" if row["first"] else ""
            print(
                f"{file.stem} with {source}: {row['verdict']} after {row['seconds']} s{first}; "
                f"{row['cases']['judged']:,} cases, {len(row['findings'])} findings; at most {row['peaks']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
