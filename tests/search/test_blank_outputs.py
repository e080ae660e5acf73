"""Kernels whose initial weights blank the output are still searched in full."""

import pytest

PAIR = """
    import torch

    rows, width = 512, 256
    def get_inputs(): return [torch.rand(rows, width)]
    def get_init_inputs(): return [width]

    class Model(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.norm = torch.nn.LayerNorm(width)

        def forward(self, x): return {output}

    class ModelNew(Model):
        def forward(self, x):
            out = {output}
            {fault}
            return out
"""
STALE_BIAS = (
    "self.first = getattr(self, 'first', self.norm.bias.mean()); out += self.first - self.norm.bias.mean()"
)


@pytest.fixture(params=["self.norm(x).mean(-1)", "self.norm.bias * x.tanh()"], ids=["rounding", "zeros"])
def check_with(request, write, check):
    def run(fault):
        return check(
            write("pair.py", PAIR.format(output=request.param, fault=fault)), pytorch=True, cases=100
        )

    return run


def test_a_right_kernels_cases_are_judged(check_with):
    result = check_with("pass")
    assert result.verdict == "pass"
    assert result.tally.counts["judged"] >= 100 > 2 * result.tally.counts["skipped"]


@pytest.mark.parametrize(
    ("fault", "triggers"),
    [
        ("out *= x.is_contiguous()", ("layout", "weights")),
        ("out *= 1 + (x.shape == (512, 256))", ("size", "weights")),
        ("out += not (x.is_contiguous() or self.norm.bias.any())", ("layout",)),
    ],
)
def test_a_fault_is_found_with_the_weights_that_it_needs(check_with, fault, triggers):
    assert {finding.triggers for finding in check_with(fault).findings} == {triggers}


def test_a_stale_weight_is_found_after_a_call_that_proves_nothing(check_with):
    assert any("state" in finding.triggers for finding in check_with(STALE_BIAS).findings)
