"""Each reference against a formula that shares no code or method with it."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import references


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def gates(*shape):
    """A third each are exactly 0, exactly 1, and in between."""
    return (3 * torch.rand(shape, dtype=torch.float64) - 1).clamp(0, 1)


@pytest.mark.parametrize("length", [1, 2, 11])
def test_scan_sums_each_input_times_the_gates_after_it(length):
    a, b = gates(2, length, 3), normal(2, length, 3)
    expected = torch.zeros_like(b)
    for s, t in itertools.combinations_with_replacement(range(length), 2):
        expected[:, t] += b[:, s] * a[:, s + 1 : t + 1].prod(1)
    assert_close(references.linear_scan(a, b), expected)


def test_scan_of_a_constant_gate_is_a_geometric_series():
    ones = torch.ones(1, 40, 1, dtype=torch.float64)
    expected = (1 - 0.9 ** ones.cumsum(1)) / (1 - 0.9)
    assert_close(references.linear_scan(0.9 * ones, ones), expected)


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 9, 3, 5)], ids=str)
def test_attention_equals_its_quadratic_form(shape):
    q, k, v, gate = normal(*shape), normal(*shape), normal(*shape), gates(*shape)
    expected = torch.zeros_like(v)
    for s, t in itertools.combinations_with_replacement(range(shape[1]), 2):
        score = torch.linalg.vecdot(q[:, t], k[:, s])
        expected[:, t] += score[..., None] * v[:, s] * gate[:, s + 1 : t + 1].prod(1)
    assert_close(references.gated_delta_attention(q, k, v, gate), expected)


@pytest.mark.parametrize("length", [1, 2, 13, 32])
def test_fft_conv_equals_a_direct_convolution(length):
    model, x = references.FftConv(3, length).double().requires_grad_(False), normal(2, 3, length)
    expected = [[np.convolve(sample[c], model.filter[c])[:length] for c in range(3)] for sample in x]
    assert_close(model(x), torch.tensor(np.array(expected)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_fft_conv_takes_16_bit_input_of_a_prime_length(dtype):
    model, x = references.FftConv(2, 7).to(dtype), normal(1, 2, 7).to(dtype)
    result = model(x)
    assert_close(result, model.double()(x.double()).to(dtype))


@pytest.mark.parametrize("steps", [1, 4, 31])
def test_flow_of_a_linear_field_has_a_closed_form(steps):
    # silu(z) - silu(-z) = z, so these weights make the velocity exactly rate * x + drift * t.
    rate, drift = -0.7, 1.3
    model = references.FlowOde(1, steps).double().requires_grad_(False)
    model.dt.fill_(1 / steps)
    signs = torch.tensor([1, -1, 0, 0], dtype=torch.float64)
    weights = (signs.outer(signs.new_tensor([rate, drift])), signs.outer(signs), signs[None])
    for layer, weight in zip(model.velocity[::2], weights, strict=True):
        layer.weight.copy_(weight)
        layer.bias.zero_()
    x0, growth = normal(3, 1), 1 + rate / steps
    pushes = sum(growth ** (steps - 1 - n) * drift * (n + 0.5) / steps**2 for n in range(steps))
    assert_close(model(x0), growth**steps * x0 + pushes)


@pytest.mark.parametrize(("length", "dilation"), [(1, 1), (9, 2), (4, 7)])
def test_conv_block_equals_a_sum_over_taps(length, dilation):
    model = references.DilatedConvBlock(3, length, 3, dilation).double().requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_()
    x = 100 + normal(2, 3, length)
    centred = x - x.mean((1, 2), keepdim=True)
    spread = (centred.square().mean((1, 2), keepdim=True) + 1e-5).sqrt()
    z = centred / spread * model.norm.weight + model.norm.bias
    activated = z * (1 + torch.erf(z / math.sqrt(2))) / 2
    expected = x + model.conv.bias[:, None]
    for t, tap in itertools.product(range(length), range(3)):
        if 0 <= (source := t + (tap - 1) * dilation) < length:
            expected[:, :, t] += activated[:, :, source] @ model.conv.weight[:, :, tap].T
    assert_close(model(x), expected)
