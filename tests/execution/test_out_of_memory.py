"""Wherever memory runs out, that says nothing of the kernel."""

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
from warpcheck.oracle.exhaustion import is_out_of_memory
from warpcheck.oracle.expectations import Expectations

FILE = """
import traceback, torch, warpcheck as wc
from torch._subclasses import schema_check_mode
from warpcheck.execution.workers import channel, untouched

def exhaust(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")

def is_inside(name):
    return any(name in (frame.name, frame.filename[-len(name):]) for frame in traceback.extract_stack())

def reference(x):
    {reference}
    return x.float() * 2

def kernel(x):
    {kernel}
    return x.float() * 2

{more}
space = wc.Space(dims={{"n": 8}}, inputs={{"x": wc.tensor("n")}})
double = wc.Target(reference=reference, kernel=kernel, space=space)
"""
OPERATOR = """
@torch.library.custom_op("full::double", mutates_args=())
def operator(x: torch.Tensor) -> torch.Tensor:
    return x.float() * 2
operator.register_fake(lambda x: torch.empty_like(x).float())
schema_check_mode.clone_inputs = exhaust
"""
COUNTING = """
class reference(torch.nn.Module):
    calls = 0
    def forward(self, x):
        is_inside("keeps_state") and exhaust()
        self.calls += 1
        return x * self.calls
kernel = reference
"""
PLACES = {
    "truth": {"reference": "len(x) > 100 and x.dtype is torch.float64 and exhaust()"},
    "native": {"reference": "len(x) > 100 and x.dtype is torch.float16 and exhaust()"},
    "after-the-call": {"kernel": "if len(x) > 100: untouched.Untouched.symptom = exhaust"},
    "receiving": {"kernel": "channel.bytearray = lambda n: exhaust() if n > 20_000 else bytearray(n)"},
    "wrapped": {"kernel": "if len(x) > 100: raise ValueError('no workspace') from MemoryError()"},
    "opcheck": {"kernel": "operator(x)", "more": OPERATOR},
}


@pytest.fixture
def checked(check, write):
    def run(reference="", kernel="", more=""):
        file = write("full.py", FILE.format(reference=reference, kernel=kernel, more=more))
        return check(file, pytorch=True, cases=70)

    return run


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


@pytest.mark.parametrize("place", PLACES)
def test_the_case_is_skipped(checked, place):
    result = checked(**PLACES[place])
    assert result.verdict is Verdict.PASS and not result.findings
    assert result.tally.reasons["out of memory"]
    assert not any("float32 stands in" in note for note in result.notes)


def test_state_is_not_probed_while_the_references_own_is_unknown(checked):
    result = checked(more=COUNTING)
    assert result.verdict is Verdict.PASS and "memory ran out" in result.tally.not_run["second-call"]


@pytest.mark.slow
def test_a_file_that_has_no_room_to_load_is_unchecked(checked):
    result = checked(more="is_inside('kernel_worker.py') and exhaust()")
    assert result.verdict is Verdict.UNCHECKED and "memory ran out while it was loaded" in result.problems[0]


@pytest.mark.parametrize("fault", ["raise RuntimeError('out of memory bounds')", "x.new_empty(2**58)"])
def test_a_kernels_own_error_is_no_shortage(checked, fault):
    assert checked(kernel=f"if len(x) > 32: {fault}").verdict is Verdict.FAIL


def test_a_quoted_source_line_is_no_shortage():
    assert not is_out_of_memory(RuntimeError('Error building:\n  check(p, "out of memory");\n1 error'))


def test_an_error_may_be_its_own_cause():
    error = ValueError()
    error.__cause__ = error
    assert not is_out_of_memory(error)


@pytest.mark.slow
def test_a_kernel_for_the_backward_pass_is_not_missed_for_lack_of_memory(check, write):
    file = write(
        "backward_only.py",
        """
        import torch
        from torch.utils.cpp_extension import load_inline

        SOURCE = '''
        __global__ void twice(float* x) { x[blockIdx.x] *= 2; }
        void run(torch::Tensor x) { if (x.numel()) twice<<<x.numel(), 1>>>(x.data_ptr<float>()); }
        '''
        built = load_inline("twice", "void run(torch::Tensor x);", SOURCE, functions=["run"])

        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2

            @staticmethod
            def backward(ctx, upstream):
                if len(upstream) >= 1000:
                    raise MemoryError
                built.run(result := upstream.clone(memory_format=torch.contiguous_format))
                return result

        class Model(torch.nn.Module):
            def forward(self, x):
                return x * 2

        class ModelNew(torch.nn.Module):
            def forward(self, x):
                return Double.apply(x)

        def get_inputs():
            return [torch.randn(1000)]
        """,
    )
    result = check(file, cases=30)
    assert result.verdict is Verdict.UNCHECKED and "the others may" in result.problems[0]
