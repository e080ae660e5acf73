"""The gate's judged cases a second, and a worker's peak memory, with every core against one worker.

    python -m benchmarks.gate [--only auto|1] [OPTIONS OF pytest, such as --warpcheck-cases 2000]

Run the gate once first, so that its builds are cached. One worker would take minutes, so it runs a fifth of
the items: one of each part, from the files in turn. Those items' times on both sides show how much the
workers slow each other, and so what one would need for the whole gate. Times include starting pytest.
"""

import argparse
import multiprocessing
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import pytest

from benchmarks.memory import Sample, peaks, sampling
from warpcheck.apps.gate import PARTS

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Span:
    item: str
    pid: int
    start: float
    stop: float
    judged: int

    @property
    def seconds(self) -> float:
        return self.stop - self.start


@dataclass(frozen=True)
class Run:
    seconds: float
    spans: list[Span]

    def seconds_of(self, other: "Run") -> float:
        """What this run spent on the items of `other`."""
        items = {span.item for span in other.spans}
        return sum(span.seconds for span in self.spans if span.item in items)


class Meter:
    """A pytest plugin."""

    def __init__(self, runs_all: bool) -> None:
        self._runs_all = runs_all
        self._pids: dict[str, int] = {}
        self.spans: list[Span] = []
        self.failed: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        self._pids[gateway.id] = gateway.remote_exec("import os; channel.send(os.getpid())").receive()

    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        # The others stay in the list, or each file's one item would do the work of its first part too.
        self._session = session
        chosen = [items[part * PARTS % len(items) + part] for part in range(PARTS)]
        items[:] = dict.fromkeys([*chosen, *items])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.append(report.nodeid)
        if report.when == "call":
            judged = sum(result["cases"]["judged"] for result in getattr(report, "warpcheck", ()))
            pid = self._pids.get(getattr(report, "worker_id", ""), os.getpid())
            self.spans.append(Span(report.nodeid, pid, report.start, report.stop, judged))
            if not self._runs_all and len(self.spans) == PARTS:
                self._session.shouldstop = "enough items have run"


def show_items(spans: list[Span], samples: list[Sample], start: float) -> None:
    print(f"{'item':<42}{'from':>6}{'to':>6}{'cases':>7}{'GiB on the GPU':>16}")
    for span in sorted(spans, key=lambda span: span.item):
        held = [each.gpu.get(span.pid, 0) for each in samples if span.start <= each.time <= span.stop]
        times = f"{span.start - start:>6.1f}{span.stop - start:>6.1f}"
        print(f"{span.item:<42}{times}{span.judged:>7}{max(held, default=0):>16.2f}")


def measure(workers: str, options: list[str]) -> Run:
    meter, here = Meter(runs_all=workers == "auto"), psutil.Process()
    heads = here.children if workers == "auto" else lambda: [here]
    with TemporaryDirectory() as scratch, sampling(heads) as samples:
        reports = shutil.copytree(ROOT / "reports", Path(scratch, "reports"))
        own = ["-qq", "--no-summary", "--warpcheck-seed=0", f"--warpcheck-reports={reports}"]
        start, _ = time.time(), psutil.cpu_percent()
        pytest.main([str(ROOT / "fuzz"), *["-nauto"] * (workers == "auto"), *own, *options], [meter])
        seconds, cores = time.time() - start, psutil.cpu_percent() * psutil.cpu_count() / 100
    if meter.failed or not meter.spans:
        raise SystemExit(f"the gate did not pass, so its time says nothing: {' '.join(meter.failed)}")
    judged, busy = sum(span.judged for span in meter.spans), sum(span.seconds for span in meter.spans)
    print()
    show_items(meter.spans, samples, start)
    print(f"-n {workers}: {judged:,} cases of {len(meter.spans)} items in {seconds:.0f} s")
    print(f"busy on average: {busy / seconds:.1f} workers, {cores:.1f} cores")
    print(f"a worker's peak: {peaks(samples)}", flush=True)
    return Run(seconds, meter.spans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["auto", "1"])
    chosen, options = parser.parse_known_args()
    runs = []
    for workers in [chosen.only] if chosen.only else ["auto", "1"]:
        # pytest runs once in a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            runs.append(process.submit(measure, workers, options).result())
    if len(runs) == 2:
        every, one = runs
        slowdown = every.seconds_of(one) / one.seconds_of(one)
        alone = every.seconds_of(every) / slowdown + one.seconds - one.seconds_of(one)
        print(f"beside the others, an item takes {slowdown:.2f} times as long")
        print(
            f"one worker would need {alone:.0f} s, so all cores are {alone / every.seconds:.1f} times as fast"
        )


if __name__ == "__main__":
    main()
