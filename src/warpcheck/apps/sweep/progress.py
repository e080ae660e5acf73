"""Progress with an estimate, on standard error: a bar in a terminal, and a line for each kernel in a log."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from warpcheck.apps.sweep.summary import Summary
from warpcheck.apps.sweep.task import Row
from warpcheck.report.findings import plain

_QUIET_SECONDS = 30


class Display:
    def __init__(self, total: int, summary: Summary) -> None:
        self._total, self._summary = total, summary
        self._start = self._last_line = time.monotonic()
        self._timed = 0
        # Brackets in a kernel's name must not be read as markup.
        words = TextColumn("{task.description}", markup=False)
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), words)
        self.bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
        self._task = self.bar.add_task("starting", total=total, completed=summary.verdicts.total())

    def recorded(self, row: Row) -> None:
        """To be called once `row` is in the summary."""
        # An unreadable record takes no time, so it must not count in the estimate.
        self._timed += any(row["seconds"].values())
        self._show(self._summary.counts(), f"{row['verdict']} {row['target']}")

    def waiting(self, name: str, seconds: float) -> None:
        """`name` is the kernel that has been under way for longest."""
        if time.monotonic() - self._last_line >= _QUIET_SECONDS:
            news = f"waiting for {name} ({_duration(seconds)})"
            self._show(news, news)

    def _show(self, on_bar: str, in_log: str) -> None:
        now, done = time.monotonic(), self._summary.verdicts.total()
        left = (now - self._start) / max(self._timed, 1) * max(self._total - done, 0)
        estimate = f"about {_duration(left)} left" if self._timed or not left else "no estimate yet"
        self._last_line = now
        self.bar.update(self._task, completed=done, description=plain(f"{estimate}: {on_bar}"))
        if not sys.stderr.isatty():
            print(plain(f"[{done:,}/{self._total:,}, {estimate}] {in_log}"), file=sys.stderr)


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
