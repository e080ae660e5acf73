import gc
import weakref
from types import SimpleNamespace

import pytest
import torch

import warpcheck as wc
from warpcheck.execution.comparison import Comparison
from warpcheck.execution.job import Answer, Reply
from warpcheck.model.budget import ORDINARY
from warpcheck.model.case import Case
from warpcheck.model.probes.registry import program_of
from warpcheck.model.space import Rules
from warpcheck.model.trial import Status
from warpcheck.model.vocabulary import Precision, Verdict
from warpcheck.oracle.bound import Bound
from warpcheck.oracle.expectations import Expectations


def test_a_reference_that_breaks_its_cuda_context_only_loses_its_case(monkeypatch, tmp_path):
    def broken(*_):
        raise RuntimeError("CUDA error: device-side assert triggered")

    monkeypatch.setattr(torch.cuda, "empty_cache", broken)
    space, case = wc.Space(dims={"n": 4}, inputs={"x": wc.tensor("n")}), Case(dims={"n": 4}, dtype="float32")
    target = wc.Target(reference=broken, kernel=abs, space=space)
    expectations = Expectations(target, Rules(space), tmp_path / "op.py", Precision.FLOAT32, False)
    comparison = Comparison(expectations, None, None, "cuda", print)
    trial = comparison.run(program_of(Rules(space), case), ORDINARY, case)
    assert trial.status is Status.REJECTED and "device-side assert" in trial.reason


def test_a_case_frees_its_inputs_without_a_collection(tmp_path):
    space, case = wc.Space(dims={"n": 4}, inputs={"x": wc.tensor("n")}), Case(dims={"n": 4}, dtype="float32")
    target = wc.Target(reference=torch.exp, kernel=torch.exp, space=space)
    expectations = Expectations(target, Rules(space), tmp_path / "op.py", Precision.FLOAT32, False)
    gc.disable()
    try:
        expected = expectations.expect(expectations.call(case, ORDINARY), ORDINARY)
        Bound(expected.runs, expected.arithmetic).finish()
        given = weakref.ref(expected.call.arguments["x"])
        del expected
        assert given() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("place", ["oracle.nudge.Nudge.moved", "execution.comparison.compacted"])
def test_running_out_of_memory_beside_the_reference_only_loses_its_case(monkeypatch, tmp_path, place):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def answered(expected):
        ((step, judged),) = expected.judged.items()
        return Reply(answers=(Answer(step, {"out": 2 * (2 * judged.call.arguments["x"]).sigmoid() - 1}),))

    space = wc.Space(dims={"n": 50_000}, inputs={"x": wc.tensor("n")})
    rules, case = Rules(space), Case(dims={"n": 50_000}, dtype="float32")
    target = wc.Target(reference=torch.tanh, kernel=torch.tanh, space=space)
    expectations = Expectations(target, rules, tmp_path / "op.py", Precision.FLOAT32, False)
    comparison = Comparison(expectations, SimpleNamespace(is_fresh=False), None, "emulator", print)
    assert comparison.run(program_of(rules, case), ORDINARY, case, answered=answered).passed
    monkeypatch.setattr(f"warpcheck.{place}", exhausted)
    trial = comparison.run(program_of(rules, case), ORDINARY, case, answered=answered)
    assert (trial.status, trial.reason) == (Status.UNAFFORDABLE, "out of memory")


def test_running_out_of_memory_after_the_call_is_no_crash(check, write):
    file = write(
        "full.py",
        """
        import warpcheck as wc
        from warpcheck.execution.workers.untouched import Untouched

        settle = Untouched.symptom

        def exhausted(_):
            raise RuntimeError("could not allocate 12744706528 bytes: out of memory")

        def kernel(x):
            Untouched.symptom = exhausted if len(x) > 100 else settle
            return x * 2

        space = wc.Space(dims={"n": 8}, inputs={"x": wc.tensor("n")})
        double = wc.Target(reference=lambda x: x * 2, kernel=kernel, space=space)
        """,
    )
    result = check(file, pytorch=True, cases=60)
    assert result.verdict is Verdict.PASS and max(result.tally.sizes["n"]) <= 100
    assert "out of memory" in str(result.tally)
