"""The peak memory of a sweep's coordinator, by the number of rows.

    python -m benchmarks.sweep_memory

This runs the real command, with one change: only the first kernel is checked, and its answer, a failure with
its tensors, is copied for the rest. Checks run in other processes, so the coordinator works as usual.
"""

import argparse
import copy
import json
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from warpcheck.apps import cli
from warpcheck.apps.sweep.machine import Machine
from warpcheck.apps.sweep.task import Answer, Task

REFERENCE = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x.relu()
def get_inputs():
    return [torch.rand(4, 16)]
"""
KERNEL = """class ModelNew(torch.nn.Module):
    def forward(self, x):
        return x.abs()
"""
# About the size of a real kernel's file.
PADDING = f"# {'x' * 77}\n" * 50


def sweep_with_copied_answers(arguments: list[str]) -> None:
    check, first, lock = Machine.run, [], threading.Lock()

    def copied(machine: Machine, task: Task) -> Answer:
        with lock:
            if not first:
                first.append(check(machine, task))
        answer = copy.deepcopy(first[0])
        assert answer.failures, answer.row
        return Answer(answer.row | {"target": task.name}, answer.failures)

    Machine.run = copied
    sys.argv[1:] = ["sweep", *arguments, "--cases", "30", "--skip-probe", "launch-count", "--no-kernelbench"]
    try:
        cli.main()
    finally:
        print(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def write_batch(scratch: Path, form: str, rows: int) -> Path:
    kernels = (f"# {number}\n{PADDING}{KERNEL}" for number in range(rows))
    path = scratch / ("pairs" if form == "folder" else "pairs.jsonl")
    if form == "folder":
        path.mkdir()
        for number, kernel in enumerate(kernels):
            (path / f"pair_{number}.py").write_text(REFERENCE + kernel)
    else:
        with path.open("w") as file:
            file.writelines(json.dumps({"ref_code": REFERENCE, "custom_code": k}) + "\n" for k in kernels)
    return path


def peak_mib(batch: Path, out: Path, rows: int) -> float:
    command = [sys.executable, "-m", "benchmarks.sweep_memory", "--sweep", batch, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    with (out / "results.jsonl").open() as file:
        assert sum(1 for _ in file) == rows, done.stderr[-2000:]
    return int(done.stdout.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--sweep", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sweep:
        return sweep_with_copied_answers(options.sweep)
    print("| Batch | Rows | First run | Resumed |\n| --- | --- | --- | --- |")
    for form in ("JSON Lines", "folder"):
        for rows in options.rows:
            with tempfile.TemporaryDirectory() as scratch:
                batch = write_batch(Path(scratch), form, rows)
                peaks = [f"{peak_mib(batch, Path(scratch, 'out'), rows):.1f} MiB" for _ in range(2)]
            print(f"| {form} | {rows:,} | {' | '.join(peaks)} |", flush=True)
    return None


if __name__ == "__main__":
    main()
