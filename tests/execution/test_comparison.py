import gc
import weakref

import torch

import warpcheck as wc
from warpcheck.execution.comparison import Comparison
from warpcheck.model.budget import ORDINARY
from warpcheck.model.case import Case
from warpcheck.model.probes.registry import program_of
from warpcheck.model.space import Rules
from warpcheck.model.trial import Status
from warpcheck.model.vocabulary import Precision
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
