"""Kernels whose usual cases prove little, or only warn, are still searched in full."""

import pytest

# With the initial weights, the output is 0 at every size.
MEAN_OF_NORMALIZED = """
    import torch

    rows, width = 512, 256
    def get_inputs(): return [torch.rand(rows, width)]
    def get_init_inputs(): return [width]

    class Model(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.norm = torch.nn.LayerNorm(width)

        def forward(self, x): return self.norm(x).mean(-1)

    class ModelNew(Model):
        def forward(self, x):
            out = self.norm(x).mean(-1)
            {fault}
            return out
"""
STALE_BIAS = (
    "self.first = getattr(self, 'first', self.norm.bias.mean()); out += self.first - self.norm.bias.mean()"
)


@pytest.fixture
def check_with(write, check):
    return lambda fault: check(
        write("pair.py", MEAN_OF_NORMALIZED.format(fault=fault)), pytorch=True, cases=100
    )


def test_cases_are_judged_where_the_initial_weights_give_zeros(check_with):
    result = check_with("pass")
    assert result.verdict == "pass"
    assert result.tally.counts["judged"] >= 100 > 2 * result.tally.counts["skipped"]


def test_a_fault_that_zeros_would_hide_is_found(check_with):
    (finding,) = check_with("out *= x.is_contiguous()").findings
    assert (finding.triggers, finding.case.weights) == (("layout",), "random")


def test_a_fault_that_needs_no_other_weights_is_reported_without_them(check_with):
    (finding,) = check_with("out += not x.is_contiguous()").findings
    assert (finding.triggers, finding.case.weights) == (("layout",), "initial")


def test_a_stale_weight_is_found_after_a_call_that_proves_nothing(check_with):
    assert {finding.triggers for finding in check_with(STALE_BIAS).findings} == {("state",)}
