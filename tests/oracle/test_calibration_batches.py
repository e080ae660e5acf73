"""A calibration run keeps its cases through crashes and time limits, and draws only what is promised."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks.calibration import batch, run, trial
from benchmarks.calibration.entry import Entry, space, stored
from benchmarks.calibration.sets import SETS
from warpcheck.inputs.reach import gradable
from warpcheck.model.space import Rules

RELEASED = SETS["16-bit"]() + SETS["16-bit-held-out"]()


@pytest.fixture
def batch_of(monkeypatch):
    monkeypatch.setattr(batch, "choose_plain_backends", lambda: None)
    monkeypatch.setattr(batch.torch, "set_num_threads", lambda count: None)

    def six_cases(kernel):
        entry = Entry("negate", lambda x: -x, kernel, space({"n": 4}, x="n"))
        monkeypatch.setitem(SETS, "negating", lambda: [entry])
        return {"set": "negating", "name": "negate", "device": "cpu", "seed": 0, "cases": 6}

    return six_cases


def test_a_batch_goes_on_in_a_new_process_after_a_crash(monkeypatch, batch_of):
    calls, processes = [], []

    def kernel(x):
        calls.append(len(processes))
        if len(calls) in (2, 5):
            raise RuntimeError("CUDA error: misaligned address\nadvice")
        return -x

    def new_process():
        processes.append(ThreadPoolExecutor(1))
        return processes[-1]

    monkeypatch.setattr(trial, "has_lost_context", lambda device: True)

    row = batch.Runner(new_process).judge(batch_of(kernel))

    assert calls == [1, 1, 2, 2, 2, 3]
    assert (row["counts"]["judged"], row["counts"]["failed"]) == (6, 2)
    assert [failure["message"] for failure in row["failures"]] == ["CUDA error: misaligned address"] * 2


def test_a_time_limit_keeps_the_cases_before_it_and_begins_no_other_batch(monkeypatch, batch_of):
    calls = []

    def kernel(x):
        calls.append(x)
        return -x

    monkeypatch.setattr(batch, "time", SimpleNamespace(monotonic=lambda: len(calls)))
    runner = batch.Runner(lambda: ThreadPoolExecutor(1), end=4)

    row = runner.judge(batch_of(kernel))

    assert (row["counts"]["judged"], row["counts"]["cut off"]) == (4, 2)
    assert runner.judge(batch_of(kernel)) is None


def test_the_report_says_why_a_kernel_refused(batch_of, capsys):
    def kernel(x):
        raise RuntimeError("No available kernel")

    run.report([batch.Runner(lambda: ThreadPoolExecutor(1)).judge(batch_of(kernel))])

    assert "negate on cpu refused 6 cases: RuntimeError('No available kernel')" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("only", "message"),
    [("fla/", "cannot import einops, fla, triton."), ("cublas/", "need --device cuda")],
)
def test_only_the_chosen_implementations_need_their_libraries(monkeypatch, capsys, tmp_path, only, message):
    monkeypatch.setattr(run, "find_spec", lambda module: None)
    monkeypatch.setattr("sys.argv", ["run", f"--out={tmp_path}/rows", "--sets=16-bit", f"--only={only}"])

    with pytest.raises(SystemExit):
        run.main()

    assert message in capsys.readouterr().err


@pytest.mark.parametrize("entry", RELEASED, ids=lambda entry: entry.name)
def test_a_released_kernel_gets_promised_cases_that_its_reference_accepts(entry):
    rules = Rules(entry.space)
    stand_in = trial.Trial(replace(entry, kernel=stored(entry.reference)))

    cases = stand_in.cases(12, seed=0)

    assert {case.dtype for case in cases} == {"bfloat16", "float16"}
    assert {case.grads for case in cases} == {(), gradable(rules)}
    for case in cases:
        assert all(rules.dims[name].promises(size) for name, size in case.dims.items())
        assert all(layout in rules.layouts_of(name) for name, layout in case.layouts.items())
    assert stand_in.run(replace(stand_in.nominal, dtype="bfloat16", grads=gradable(rules))).passed
