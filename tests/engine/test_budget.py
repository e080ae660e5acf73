"""What a budget in seconds stops, and what it says. The clock is the test's own."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import warpcheck as wc
from warpcheck.engine.explore import Explorer
from warpcheck.execution import clock as clocks
from warpcheck.formats.base import Subject
from warpcheck.model.address import Address
from warpcheck.model.events import Progress
from warpcheck.report.terminal import progress
from warpcheck.triage.examiner import Examiner
from warpcheck.triage.locating import Locator

SPACE = wc.Space(dims={"n": 1000}, inputs={"x": wc.tensor("n")})


@pytest.fixture
def timed(explore, monkeypatch):
    """`timed(cost, budget)` searches while each case waits for `cost(case)`: a stage, and its seconds."""
    time, running = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(clocks, "time", SimpleNamespace(monotonic=lambda: time.now))
    start = Explorer.explore

    def with_budget(explorer):
        running.append(explorer.executor)
        explorer.executor.clock.allow(explorer.executor.log.settings.budget)
        start(explorer)

    monkeypatch.setattr(Explorer, "explore", with_budget)

    def run(cost, budget, fails=lambda case: False):
        def verdict(case):
            stage, seconds = cost(case)
            for _ in range(seconds):
                time.now += 1
                running[-1].clock.wait(stage)
            return fails(case)

        return explore(SPACE, verdict, budget=budget), time.now

    return run


def test_compiles_count_and_the_phases_that_were_cut_are_named(timed):
    log, seconds = timed(lambda case: ("compiling", 30 if case.dims["n"] == 129 else 1), 60)
    assert 54 <= seconds <= 66 and not log.problems
    assert "budget ran out" in log.tally.not_run["boundary"]


def test_builds_do_not_count(timed):
    log, seconds = timed(
        lambda case: ("building", 500) if case.dims["n"] == 1000 and not case.probe else (None, 1), 60
    )
    assert seconds > 550 and log.tally.nominal_ran and not log.problems


def test_a_nominal_size_that_outlasts_it_is_a_problem(timed):
    log, seconds = timed(lambda case: (None, 500 if case.dims["n"] == 1000 else 1), 60)
    assert seconds <= 66 and "before the nominal size was judged" in log.problems[0]


def test_a_hang_at_the_end_still_fails(timed):
    hangs = lambda case: case.dims["n"] == 2  # noqa: E731
    assert timed(lambda case: (None, 500 if hangs(case) else 1), 300, hangs)[0].is_red


def test_a_failure_at_the_last_moment_is_still_confirmed(timed):
    log, _ = timed(
        lambda case: (None, 20 if case.dims["n"] == 1000 else 1), 30, lambda case: case.dims["n"] == 1000
    )
    assert [finding.recurs[0] > 0 for finding in log.findings] == [True] and log.is_red
    assert "not fully shrunk: the budget ran out" in log.findings[0].title


def test_a_failure_is_told_before_it_is_shrunk(explore, monkeypatch, capsys):
    told = []
    monkeypatch.setattr(clocks.Clock, "announce", lambda _, title: told.append(title))
    (finding,) = explore(SPACE, lambda case: case.dims["n"] > 700).findings
    assert (told, finding.case.dims) == (["wrong values when n is 1,000"], {"n": 701})
    with progress(tells_failures=True) as listen:
        listen(Progress("op", "shrinking", found=told[0]))
    assert capsys.readouterr().err == "op: found wrong values when n is 1,000; shrinking it\n"


def test_a_failure_is_told_before_a_case_has_passed(explore, monkeypatch):
    told, ran = [], []
    monkeypatch.setattr(clocks.Clock, "announce", lambda _, title: told.append((title, len(ran))))
    explore(SPACE, lambda case: ran.append(case) or case.dims["n"] != 1000)
    assert told[0] == (f"wrong values at n={ran[0].dims['n']}", 1)
    assert [title.split()[2] for title, _ in told[1:]] == ["when"]


@pytest.mark.parametrize("promises_streams", [True, False])
def test_a_replayed_warning_about_streams_is_not_told_as_a_failure(pretend, tmp_path, promises_streams):
    executor = pretend(SPACE, lambda case: case.probe is not None)
    target = wc.Target(reference=abs, kernel=abs, space=SPACE)
    subject = Subject(name="op", target=target, promises_streams=promises_streams)
    address = Address(root=tmp_path, file=tmp_path / "op.py")
    examiner = Examiner(executor, subject, address, print, Locator(executor))
    trial = executor.trial(replace(executor.log.nominal, probe="side-stream"))
    assert trial.failed_badly and examiner.announce_early(trial) is promises_streams


@pytest.mark.parametrize(("budget", "is_shrunk"), [(None, True), (1000, False)])
def test_a_timed_run_does_not_shrink_a_warning_about_values(explore, budget, is_shrunk):
    space = wc.Space(dims={"m": 64, "n": 64}, inputs={"x": wc.tensor("m n")})
    log = explore(space, lambda case: case.values.get("x") == "nan", cases=60, budget=budget)
    (warning,) = log.findings
    assert warning.case.dims == ({"m": 1, "n": 1} if is_shrunk else log.baseline.case.dims)
