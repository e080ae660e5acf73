"""Kernels judged in an hour: `warpcheck sweep`, against plain `load_inline` and five trials.

    python -m benchmarks.sweep_throughput FOLDER

FOLDER holds pair files with both halves. Each side starts with an empty build cache and gets the same cores.
The plain side builds one file on each core, and its trials take turns on the GPU, as KernelBench's do. It
draws its inputs on the GPU, which is quicker than KernelBench's way. It needs a GPU and nvcc.
Other options go to the sweep. The share of busy cores is the whole machine's, so run nothing else on it.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from filelock import FileLock

from warpcheck.execution.devices import choose_device
from warpcheck.formats.batches import find_pairs
from warpcheck.model.errors import WarpcheckError

TRIALS = 5
PLAIN_SECONDS = 900
# Python itself exits with 1 on an exception.
MISMATCH = 3


def plain_trials(file: str, turn: str) -> bool:
    import torch

    from warpcheck.formats import popcorn

    names = runpy.run_path(file, {"popcorn_pri": popcorn})
    models = []
    for side in ("Model", "ModelNew"):
        torch.manual_seed(42)
        models.append(names[side](*names["get_init_inputs"]()))
    torch.cuda.synchronize()
    with FileLock(turn), torch.no_grad():
        reference, kernel = (model.cuda() for model in models)
        passed = True
        for _ in range(TRIALS):
            with torch.device("cuda"):
                inputs = names["get_inputs"]()
            passed &= torch.allclose(reference(*inputs), kernel(*inputs), rtol=1e-4, atol=1e-4)
            del inputs
        torch.cuda.empty_cache()
    return passed


def time_plain(files: list[Path], jobs: int, scratch: Path) -> float:
    def status(file: Path) -> int | None:
        # torch keys a build by its name alone, so files that share a folder would load each other's.
        own = {"TORCH_EXTENSIONS_DIR": tempfile.mkdtemp(dir=scratch), "TRITON_CACHE_DIR": f"{scratch}/plain"}
        command = [sys.executable, "-m", "benchmarks.sweep_throughput", file, "--once", scratch / "turn"]
        try:
            done = subprocess.run(command, env=os.environ | own, capture_output=True, timeout=PLAIN_SECONDS)
        except subprocess.TimeoutExpired:
            print(f"  {file.name} ran out of time", flush=True)
            return None
        if done.returncode not in (0, MISMATCH):
            print(f"  {file.name} gave no verdict: {done.stderr.decode(errors='replace')[-400:]}", flush=True)
        return done.returncode

    start, _ = time.monotonic(), psutil.cpu_percent()
    with ThreadPoolExecutor(jobs) as pool:
        statuses = list(pool.map(status, files))
    passed, failed = statuses.count(0), statuses.count(MISMATCH)
    if not passed + failed:
        sys.exit("the plain side judged no kernel")
    # To KernelBench, an error is a verdict too.
    remark = f"{passed} passed, {failed} failed, {len(files) - passed - failed} ended in an error"
    return rate("plain", len(files), time.monotonic() - start, remark)


def time_sweep(folder: Path, out: Path, options: list[str], scratch: Path) -> float:
    cold = {"WARPCHECK_CACHE": str(scratch / "cache"), "TRITON_CACHE_DIR": str(scratch / "triton")}
    command = [sys.executable, "-m", "warpcheck", "sweep", folder, "--out", out, *options]
    start, _ = time.monotonic(), psutil.cpu_percent()
    subprocess.run(command, env=os.environ | cold, check=False)
    seconds = time.monotonic() - start
    rows = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    cases = statistics.median(row["cases"]["judged"] for row in rows)
    judged = sum(row["verdict"] != "unchecked" for row in rows)
    return rate("sweep", judged, seconds, f"{len(rows) - judged} more unchecked, a median of {cases:g} cases")


def rate(side: str, kernels: int, seconds: float, remark: str) -> float:
    hourly, busy = kernels / seconds * 3600, psutil.cpu_percent() / 100
    print(f"{side}: {kernels} kernels in {seconds:.0f} s, {hourly:,.0f} an hour ({remark})")
    # A short batch ends with idle cores, which a long one would not have.
    print(f"  the cores were {busy:.0%} busy; always busy, they would do {hourly / busy:,.0f}", flush=True)
    return hourly


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
    parser.add_argument("--only", choices=["plain", "sweep"])
    parser.add_argument("--plain-files", type=int, help="time the plain side on this many, evenly spaced")
    parser.add_argument("--out", type=Path, help="keep the sweep's results in this new folder")
    parser.add_argument("--once", help=argparse.SUPPRESS)
    options, for_sweep = parser.parse_known_args()
    if options.once:
        sys.exit(0 if plain_trials(str(options.folder), options.once) else MISMATCH)
    jobs = options.jobs
    if options.out and options.out.exists():
        parser.error(f"{options.out} exists, and a resumed sweep would give a wrong time")
    try:
        print(f"{choose_device('cuda')[1]}, {jobs} jobs", flush=True)
        addresses = [entry.address for entry in find_pairs(options.folder) if entry.address]
    except WarpcheckError as error:
        parser.error(str(error))
    if not addresses or any(address.kernel_file for address in addresses):
        parser.error(f"{options.folder} must hold pair files with both halves")
    files = [address.file for address in addresses]
    count = min(options.plain_files or len(files), len(files))
    rates = {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.only != "plain":
            for_sweep += ["--jobs", str(jobs), "--cases", str(options.cases), "--seed", str(options.seed)]
            rates["sweep"] = time_sweep(options.folder, options.out or scratch / "out", for_sweep, scratch)
        if options.only != "sweep":
            spaced = [files[place * len(files) // count] for place in range(count)]
            rates["plain"] = time_plain(spaced, jobs, scratch)
    if len(rates) == 2:
        print(f"the sweep judges {rates['sweep'] / rates['plain']:.1f} times as many")


if __name__ == "__main__":
    main()
