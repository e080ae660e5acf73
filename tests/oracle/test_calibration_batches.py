"""A crash of a calibrated implementation is one failure, and costs none of the other cases."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.calibration import batch, trial
from benchmarks.calibration.entry import Entry, space


def test_a_batch_goes_on_in_a_new_process_after_a_crash(monkeypatch):
    calls, processes = [], []

    def kernel(x):
        calls.append(len(processes))
        if len(calls) in (2, 5):
            raise RuntimeError("CUDA error: misaligned address\nadvice")
        return -x

    def new_process():
        processes.append(ThreadPoolExecutor(1))
        return processes[-1]

    entry = Entry("negate", lambda x: -x, kernel, space({"n": 4}, x="n"))
    monkeypatch.setitem(batch.SETS, "crashing", lambda: [entry])
    monkeypatch.setattr(trial, "has_lost_context", lambda device: True)
    monkeypatch.setattr(batch, "choose_plain_backends", lambda: None)
    monkeypatch.setattr(batch.torch, "set_num_threads", lambda count: None)
    asked = {"set": "crashing", "name": "negate", "device": "cpu", "seed": 0, "cases": 6}

    row = batch.Runner(new_process).judge(asked)

    assert calls == [1, 1, 2, 2, 2, 3]
    assert (row["counts"]["judged"], row["counts"]["failed"]) == (6, 2)
    assert [failure["message"] for failure in row["failures"]] == ["CUDA error: misaligned address"] * 2
