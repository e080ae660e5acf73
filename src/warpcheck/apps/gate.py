"""The gate: each file in `fuzz/` as a fixed number of pytest items, and their results merged."""

import os
import re
import shutil
import sys
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from warpcheck.apps.options import resolve
from warpcheck.apps.recording import record
from warpcheck.apps.schedule import balanced, remember_seconds
from warpcheck.engine.client import Search, merge_findings, start_server
from warpcheck.execution.devices import gpu_count
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.formats.load import address_in
from warpcheck.model.address import direct
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.json import from_json, to_json
from warpcheck.model.result import Result, merged_by_target
from warpcheck.model.settings import Request, Settings
from warpcheck.model.vocabulary import Severity, Verdict
from warpcheck.report.findings import finding_text, plain
from warpcheck.report.markdown import markdown_summary
from warpcheck.report.results import summary_text
from warpcheck.report.terminal import occasional_progress
from warpcheck.toolchain.cache import cache_root

# Fixed, so that a seed gives the same cases whatever `-n` is.
PARTS = 8
# Only our own, since a kernel's error may advise a flag too.
_ADVICE = re.compile(
    r"(if that is intended, pass --(?=precision)|so `--(?=precision \w+` is the default)"
    r"|unless you pass --(?=gradients)|; --(?=gradients would ask)"
    r"|give a larger --(?=budget)|use `--(?=device emulator`))"
)


def _with_pytest_flags(text: str) -> str:
    """Advice names the command's flags, which pytest has under a prefix."""
    return _ADVICE.sub(r"\1warpcheck-", text)


class GateFile(pytest.File):
    gate: "Gate"

    def collect(self) -> Iterator[pytest.Item]:
        for part in range(PARTS):
            item = GatePart.from_parent(self, name=f"part{part + 1}")
            item.gate, item.part, item.results = self.gate, part, []
            item.add_marker("warpcheck")
            yield item


class GatePart(pytest.Item):
    gate: "Gate"
    part: int
    results: list[Result]

    def runtest(self) -> None:
        # `-k` and `--lf` may have left out the first part, and another must then do its work.
        chosen = [
            item.part for item in self.session.items if isinstance(item, GatePart) and item.path == self.path
        ]
        leads = self.part == min(chosen)
        self.results = self.gate.search(self.path, self.part, leads=leads)
        failures = [f for result in self.results for f in result.findings if f.severity is Severity.FAIL]
        said = [finding_text(finding) for finding in failures]
        for result in self.results:
            # Only the leading part is sure to have cases of its own.
            is_empty = leads and result.verdict is Verdict.UNCHECKED
            problems = result.problems or ["no case could be judged"] * is_empty
            said += [plain(f"UNCHECKED {result.target}: {problem}") for problem in problems]
        if said:
            pytest.fail(_with_pytest_flags("\n\n".join(said)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name} {self.name}"


class Gate:
    """One for each pytest process. Workers search; the controller merges and reports."""

    def __init__(self, config: pytest.Config, flags: dict[str, Any], *, seed: int, run: str) -> None:
        self._config, self._flags, self._seed, self._run = config, flags, seed, run
        self._worker: dict[str, Any] = getattr(config, "workerinput", {})
        self._server: ForkServer | None = None
        self._results: dict[tuple[str, str], Result] = {}
        self._failed_parts = 0
        self._seconds: dict[str, float] = {}

    @cached_property
    def settings(self) -> Settings:
        return resolve(self._flags, self._root, spelling="--warpcheck-{}".format, new_seed=self._seed)

    @property
    def _root(self) -> Path:
        """With no configuration file, `pytest fuzz/` may take the gate's own folder for the root."""
        root = self._config.rootpath.resolve()
        return root.parent if root.name == "fuzz" and self._config.inipath is None else root

    @property
    def _claims(self) -> Path:
        return cache_root() / "claims" / self._run

    def make_root_importable(self) -> None:
        """A file's imports must work for its ordinary tests as they do for its targets."""
        if str(self._root) not in sys.path:
            sys.path.append(str(self._root))

    def collector(self, path: Path, parent: pytest.Collector) -> GateFile:
        file = GateFile.from_parent(parent, path=path)
        file.gate = self
        return file

    def search(self, file: Path, part: int, *, leads: bool) -> list[Result]:
        try:
            settings = self.settings
            worker = int(self._worker.get("workerid", "gw0").removeprefix("gw"))
            budget = settings.budget and settings.budget / PARTS
            gpu = worker % gpu_count() if settings.device == "cuda" else 0
            settings = replace(
                settings, part=part, leads=leads, parts=PARTS, budget=budget, gpu=gpu, claims=self._claims
            )
            if self._server is None or not self._server.is_running:
                self._server = start_server()
            address = address_in(self._root, direct(file))
            listener = occasional_progress(lambda line: self._tell(f"part{part + 1} of {line}"))
            request = Request.of(address, settings)
            return Search(self._server, request, self._run, listener).carry_out()
        except WarpcheckError as error:
            return [
                Result(target=file.stem, device="", device_label="no device", seed=0, problems=[str(error)])
            ]

    def _tell(self, line: str) -> None:
        """xdist reports nothing until an item ends, but its workers share standard error."""
        capture = self._config.pluginmanager.getplugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            if sys.stderr.isatty():
                print(f"\n{line}", end=" ", file=sys.stderr, flush=True)

    def take(self, report: pytest.TestReport) -> None:
        self._failed_parts += report.failed
        self._seconds[report.nodeid] = report.duration
        for data in getattr(report, "warpcheck"):  # noqa: B009
            result = from_json(Result, data)
            findings, result.findings = result.findings, []
            merged = self._results.setdefault((report.fspath, result.target), result)
            if merged is not result:
                merged.add(result)
            merge_findings(merged, findings, self._run)
        # JUnit XML has had the whole text by now. The terminal gets it once, merged, at the end.
        if report.failed:
            headings = (
                line for line in report.longreprtext.splitlines() if line.startswith(("FAIL", "UNCHECKED"))
            )
            report.longrepr = "\n".join(line.partition("    ")[0] for line in headings) or report.longrepr

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
        if not self._worker:
            shutil.rmtree(self._claims, ignore_errors=True)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if (seconds := self._worker.get("warpcheck_seconds")) is None:
            return
        # With no times to go by, first parts lead: they do the most, and start every file's build.
        # The last ones have the largest cases, so the middle ones are the shortest.
        parts = [item for item in items if isinstance(item, GatePart)]
        parts.sort(key=lambda item: min(item.part, PARTS - item.part))
        others = [item for item in items if not isinstance(item, GatePart)]
        items[:] = balanced(parts, seconds, self._worker["workercount"]) + others

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, GatePart) and report.when == "call":
            vars(report)["warpcheck"] = [to_json(result) for result in item.results]
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        remember_seconds(self._config, self._seconds)
        results = self._sorted_results()
        # Targets of one name in several files share a folder under `reports/`, and so one record.
        if searched := merged_by_target(result for result in results if result.device):
            record(self.settings.reports, searched)
        only_ours = (
            session.exitstatus == pytest.ExitCode.TESTS_FAILED and session.testsfailed == self._failed_parts
        )
        if only_ours and not any(result.verdict is Verdict.FAIL for result in results):
            session.exitstatus = Verdict.UNCHECKED.exit_code
        summary = self._config.getoption("--warpcheck-summary") or os.environ.get("GITHUB_STEP_SUMMARY")
        if summary and results:
            try:
                Path(summary).parent.mkdir(parents=True, exist_ok=True)
                with Path(summary).open("a", encoding="utf-8") as file:
                    file.write(_with_pytest_flags(markdown_summary(results)))
            except OSError as error:
                problem = f"the summary cannot be written to {summary}: {error.strerror}"
                print(f"\nwarpcheck: {problem}", file=sys.stderr)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        results = self._sorted_results()
        if not results:
            return
        terminalreporter.write_sep("=", "warpcheck")
        findings = sorted(
            (f for result in results for f in result.findings), key=lambda f: f.severity, reverse=True
        )
        for text in (*map(finding_text, findings), *map(summary_text, results)):
            heading, _, rest = _with_pytest_flags(text).partition("\n")
            colour = {"FAIL": "red", "PASS": "green"}.get(heading.partition(" ")[0], "yellow")
            terminalreporter.write_line(heading, bold=True, **{colour: True})
            terminalreporter.write_line(f"{rest}\n")
        if seeds := {result.seed for result in results if result.device}:
            terminalreporter.write_line(f"To repeat these cases, add --warpcheck-seed {seeds.pop()}")

    def _sorted_results(self) -> list[Result]:
        return [self._results[key] for key in sorted(self._results)]
