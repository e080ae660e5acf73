"""The search on the emulator that runs beside a GPU's."""

from contextlib import closing
from types import SimpleNamespace

import warpcheck as wc
from warpcheck.engine.explore import Explorer
from warpcheck.engine.scout import Scout
from warpcheck.execution.clock import Clock
from warpcheck.execution.log import Scouted
from warpcheck.model.address import Address
from warpcheck.model.settings import Request, Settings

TARGET = """
    import warpcheck as wc

    def kernel(x):
        if len(x) == 777:
            return x + x
        return 2 * x

    space = wc.Space(dims={"n": 8}, inputs={"x": wc.tensor("n")})
    op = wc.Target(reference=lambda x: 2 * x, kernel=kernel, space=space)
"""
SPACE = wc.Space(dims={"n": 64}, inputs={"x": wc.tensor("n")})


def test_a_scout_brings_back_the_case_that_reaches_a_hidden_line(server, write, tmp_path):
    settings = Settings(device="cuda", device_label="GPU", seed=1, reports=tmp_path)
    request = Request(address=Address(root=tmp_path, file=write("op.py", TARGET)), settings=settings)
    clock = Clock(SimpleNamespace(send=lambda _: None, has_message=lambda: False))
    with closing(Scout(server, clock, request, "", [])) as scout:
        scouted = scout.result()
        assert scout.has_ended()
    assert scouted.problem == ""
    assert {"n": 777} in [case.dims for case, _ in scouted.cases]


def sizes_run_before_the_scout_is_asked(pretend, tmp_path, has_ended, **chosen):
    executor, before = pretend(SPACE, lambda _: False, device="cuda", **chosen), []
    log = executor.log

    def result():
        before.extend(trial.case.dims["n"] for trial in log)
        executor.clock.allow(0)
        return Scouted()

    log.scout = SimpleNamespace(has_ended=lambda: has_ended(log), result=result)
    log.excused["launch-count"] = "not here"
    nothing = lambda *_: None  # noqa: E731
    examiner = SimpleNamespace(
        is_swamped=False, announce_early=bool, examine_the_opening=nothing, examine_the_rest=nothing
    )
    examiner.regions = SimpleNamespace(steer=lambda case: case, passed=nothing)
    Explorer(executor, examiner, Address(root=tmp_path, file=tmp_path / "op.py"), 1).explore()
    return before


def test_a_gpu_runs_its_large_cases_before_it_waits_for_the_scout(pretend, tmp_path):
    assert 65_536 in sizes_run_before_the_scout_is_asked(pretend, tmp_path, lambda _: False)


def test_a_timed_run_goes_on_searching_until_the_scout_has_ended(pretend, tmp_path, monkeypatch):
    monkeypatch.setattr("warpcheck.engine.explore._GUIDED_SHARE", 1)
    monkeypatch.setattr(Clock, "seconds_left", property(lambda clock: 500 if clock.judged < 400 else 0))
    before = sizes_run_before_the_scout_is_asked(
        pretend, tmp_path, lambda log: log.judged >= 300, budget=1000
    )
    assert len(before) >= 300
