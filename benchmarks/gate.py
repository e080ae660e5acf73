"""The gate's judged cases a second, and a worker's peak memory, with every core against one worker.

    python -m benchmarks.gate [--only auto|1] [OPTIONS OF pytest, such as --warpcheck-cases 2000]

Run the gate once first, so that its builds are cached. One worker would take minutes, so it runs a fifth of
the items: one of each part, from the files in turn. Times include starting pytest.
"""

import argparse
import multiprocessing
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import pytest

from benchmarks.memory import Sample, peaks, sampling
from warpcheck.fronts.gate import PARTS

ROOT = Path(__file__).resolve().parents[1]


class Meter:
    """A pytest plugin."""

    def __init__(self, runs_all: bool) -> None:
        self._runs_all = runs_all
        self.judged = self.items = 0
        self._pids: dict[str, int] = {}
        self._spans: list[tuple[str, int, float, float]] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        self._pids[gateway.id] = gateway.remote_exec("import os; channel.send(os.getpid())").receive()

    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        # The others stay in the list, or each file's one item would do the work of its first part too.
        self._session = session
        chosen = [items[part * PARTS % len(items) + part] for part in range(PARTS)]
        items[:] = dict.fromkeys([*chosen, *items])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self.judged += sum(result["cases"]["judged"] for result in getattr(report, "warpcheck", ()))
            self.items += 1
            pid = self._pids.get(getattr(report, "worker_id", ""), os.getpid())
            self._spans.append((report.nodeid.rpartition("::")[2], pid, report.start, report.stop))
            if not self._runs_all and self.items == PARTS:
                self._session.shouldstop = "enough items have run"

    def gpu_peaks(self, samples: list[Sample]) -> dict[str, float]:
        """By part, since only some parts have large cases."""
        most: dict[str, float] = {}
        for part, pid, start, stop in sorted(self._spans):
            held = (each.gpu.get(pid, 0) for each in samples if start <= each.time <= stop)
            most[part] = max([most.get(part, 0), *held])
        return most


def measure(workers: str, options: list[str]) -> float:
    meter, here = Meter(runs_all=workers == "auto"), psutil.Process()
    heads = here.children if workers == "auto" else lambda: [here]
    with TemporaryDirectory() as scratch, sampling(heads) as samples:
        reports = shutil.copytree(ROOT / "reports", Path(scratch, "reports"))
        own = ["-qq", "--no-summary", "--warpcheck-seed=0", f"--warpcheck-reports={reports}"]
        start = time.monotonic()
        pytest.main([str(ROOT / "fuzz"), *["-nauto"] * (workers == "auto"), *own, *options], [meter])
        seconds = time.monotonic() - start
    print(f"\n-n {workers}: {meter.judged:,} cases of {meter.items} items in {seconds:.0f} s")
    print(f"a worker's peak: {peaks(samples)}")
    if any((by_part := meter.gpu_peaks(samples)).values()):
        print("GiB on the GPU:", ", ".join(f"{part} {size:.2f}" for part, size in by_part.items()))
    return meter.judged / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["auto", "1"])
    chosen, options = parser.parse_known_args()
    rates = []
    for workers in [chosen.only] if chosen.only else ["auto", "1"]:
        # pytest runs once in a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rates.append(process.submit(measure, workers, options).result())
    if len(rates) == 2:
        print(
            f"all cores judge {rates[0] / rates[1]:.1f} times as many cases a second as one does on its items"
        )


if __name__ == "__main__":
    main()
