import shutil
from pathlib import Path

import pytest

from warpcheck.store import failures

PAIR = """
    import torch

    n = 8
    def get_inputs(): return [torch.randn(n)]

    class Model(torch.nn.Module):
        def forward(self, x): return x * x

    class ModelNew(torch.nn.Module):
        def forward(self, x): return x * x.detach()
"""


@pytest.mark.parametrize("fault", ["os.abort()", "out += 1"])
def test_a_fault_that_comes_now_and_then_fails(faulty, check, fault):
    file = faulty(f"calls.append(1)\nif len(calls) % 40 == 0: {fault}\nout = out.nan_to_num()")
    result = check(file, pytorch=True, cases=150)
    assert result.verdict == "fail"


def test_an_accepted_failure_covers_no_other_symptom_with_the_same_triggers(faulty, check):
    (finding,) = check(faulty("out += x.shape[1] == 33"), pytorch=True, cases=60).findings
    failures.accept(Path(finding.path), "known")
    assert check(faulty("out += x.shape[1] == 33"), pytorch=True, cases=60).verdict == "pass"

    def verdict_of(fault):
        """Each starts from the accepted failure alone."""
        verdict = check(faulty(fault), pytorch=True, cases=130).verdict
        for other in set(Path(finding.path).parent.iterdir()) - {Path(finding.path)}:
            shutil.rmtree(other)
        return verdict

    assert verdict_of("out += x.shape[1] == 33\nif x.shape[1] == 129: os.abort()") == "fail"
    assert verdict_of("out += x.shape[1] in (2, 33)") == "fail"
    assert verdict_of("out += x.shape[1] == 65") == "fail"
    assert check(faulty("os.abort()"), replay=[finding.path]).verdict == "fail"


def test_a_pairs_saved_gradient_failure_counts_without_the_flag(write, check):
    file = write("pair.py", PAIR)
    assert check(file, pytorch=True, cases=10).verdict == "pass"
    (finding,) = check(file, pytorch=True, cases=10, gradients=True).findings
    assert [(f.kind, f.path) for f in check(file, pytorch=True, cases=10).findings] == [
        ("gradient", finding.path)
    ]


def test_saved_values_that_the_domain_now_rules_out_are_not_used(faulty, check):
    fault = "out = reference(x.abs())"
    assert check(faulty(fault), pytorch=True, cases=10).verdict == "fail"
    narrow = """
        gates = wc.tensor("rows width", values=wc.values.gate())
        space = wc.Space(dims={"rows": 8, "width": 64}, inputs={"x": gates})
    """
    assert check(faulty(fault, after=narrow), pytorch=True, cases=10).verdict == "pass"
