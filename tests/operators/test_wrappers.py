"""What the wrappers decide before any launch. The gate in fuzz/ checks what the kernels compute."""

import pytest
import torch
from torch import ones

import kernels

REFUSALS = {
    "float64": (lambda: kernels.linear_scan(ones(1, 2, 3).double(), ones(1, 2, 3)), "not torch.float64"),
    "mixed dtypes": (lambda: kernels.linear_scan(ones(1, 2, 3), ones(1, 2, 3).half()), "`b` must be torch"),
    "rank": (lambda: kernels.linear_scan(ones(2, 3), ones(2, 3)), "must have 3 axes"),
    "broadcast": (lambda: kernels.linear_scan(ones(2, 2, 3), ones(1, 2, 3)), "`b` must have shape"),
    "head_dim": (lambda: kernels.gated_delta_attention(*[ones(1, 1, 1, 129)] * 4), "128 at the most"),
    "filter length": (lambda: kernels.FftConv(2, 4)(ones(1, 2, 5)), "`filter` must have shape"),
    "wide flow": (lambda: kernels.FlowOde(257, 1)(ones(1, 257)), "256 at the most"),
    "other dim": (lambda: kernels.FlowOde(3, 1)(ones(1, 4)), "`x0` must have shape"),
    "no steps": (lambda: kernels.FlowOde(3, 0), "1 or more"),
    "weight dtype": (lambda: kernels.FlowOde(3, 1)(ones(1, 3).half()), "`velocity.0.weight` must be"),
    "taps": (lambda: kernels.DilatedConvBlock(2, 1, 2, 1)(ones(1, 2, 1)), "kernel_size must be 3"),
    "other length": (lambda: kernels.DilatedConvBlock(2, 4, 3, 1)(ones(1, 2, 5)), "`norm.weight` must"),
}


@pytest.mark.parametrize(("call", "message"), REFUSALS.values(), ids=REFUSALS)
def test_what_no_kernel_takes_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_an_empty_batch_needs_no_launch():
    a, model = ones(0, 4, 3, requires_grad=True), kernels.FftConv(4, 3)
    assert kernels.gated_delta_attention(*[ones(0, 2, 1, 3)] * 4).shape == (0, 2, 1, 3)
    assert kernels.FlowOde(3, 2)(ones(0, 3)).shape == (0, 3)
    assert kernels.DilatedConvBlock(4, 3, 3, 1)(a).shape == a.shape
    kernels.linear_scan(a, a).sum().backward()
    assert a.grad.shape == a.shape
    model(a).sum().backward()
    assert torch.equal(model.filter.grad, torch.zeros(4, 3))


def test_a_kernel_with_no_backward_pass_says_so():
    with pytest.raises(NotImplementedError, match="FlowOde has no backward pass"):
        kernels.FlowOde(3, 2)(ones(0, 3)).sum().backward()
