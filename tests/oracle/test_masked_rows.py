"""A row that a finite mask covers wholly is ill-conditioned, and must hide no fault in the other rows."""

import pytest
import torch
from torch.nn.functional import layer_norm, multi_head_attention_forward, scaled_dot_product_attention

SHAPES = (16, 16), (32, 16)


def hidden(x, y):
    """Row 0 sees no key."""
    return ~torch.ones(len(x), len(y)).tril(-1).bool()


def filled(x, y, fill):
    return (x @ y.T / 4).masked_fill(hidden(x, y), fill).softmax(-1) @ y


def added(x, y, fill):
    return (x @ y.T / 4 + hidden(x, y) * fill).softmax(-1) @ y


def by_logs(x, y, fill):
    return (x @ y.T / 4 + hidden(x, y) * fill).log_softmax(-1).exp() @ y


def fused(x, y, fill):
    return scaled_dot_product_attention(x[None], y[None], y[None], (hidden(x, y) * fill).to(x.dtype))[0]


@pytest.mark.parametrize("fill", [-1e4, -1e9, -1e30])
@pytest.mark.parametrize("attend", [filled, added, by_logs, fused])
def test_the_other_rows_keep_their_bound(judged, attend, fill):
    def reference(x, y):
        return layer_norm(attend(x, y, fill), (16,))

    def kernel(error):
        spelled = filled if attend is filled else added
        factor = 1 + error * (torch.arange(16) > 0)[:, None]
        return lambda x, y: layer_norm(spelled(x, y, fill), (16,)) * factor

    assert judged(reference, kernel(0), *SHAPES).passed
    assert judged(reference, kernel(1e-3), *SHAPES).failed_badly


def test_an_overwritten_row_hides_no_fault_in_a_gradient(judged):
    def reference(x, y):
        return filled(x, y, -1e9)

    def kernel(error):
        return lambda x, y: reference(x, y + error * (y - y.detach()))

    assert judged(reference, kernel(0), *SHAPES, grads=("x", "y")).passed
    assert judged(reference, kernel(1e-2), *SHAPES, grads=("x", "y")).failed_badly


@pytest.mark.parametrize("keys", [24, 32, 50])
def test_a_kernel_may_subtract_a_rounded_log_sum_exp_from_a_small_mask(judged, keys):
    def kernel(x, y):
        scores = (x @ y.T / 4).masked_fill(hidden(x, y), -1e4)
        return (scores - scores.logsumexp(-1, keepdim=True)).exp() @ y

    assert judged(lambda x, y: filled(x, y, -1e4), kernel, (16, 16), (keys, 16), grads=("x", "y")).passed


@pytest.mark.parametrize("batch", [(), (1,)])
def test_the_rows_of_an_attention_layer_keep_their_bound(judged, batch):
    def reference(x, y):
        same, mask = torch.eye(16, dtype=x.dtype), (hidden(x, y) * -1e9).to(x.dtype)
        x, y = (each.view(-1, *batch, 16) for each in (x, y))
        weights = same.repeat(3, 1), None, None, None, False, 0.0, same, None
        out, _ = multi_head_attention_forward(
            x, y, y, 16, 2, *weights, attn_mask=mask, key_padding_mask=y.new_zeros(*batch, 32)
        )
        return layer_norm(out.view(16, 16), (16,))

    factor = 1 + 1e-3 * (torch.arange(16) > 0)[:, None]
    assert judged(reference, reference, *SHAPES).passed
    assert judged(reference, lambda x, y: reference(x, y) * factor, *SHAPES).failed_badly


@pytest.mark.parametrize(
    "spelled",
    [
        torch.vmap(lambda row: row.softmax(-1)),
        lambda x: torch.softmax(x=x, axis=-1),
        lambda x: torch.ops.aten.softmax(self=x, dim=-1),
        lambda x: x.to(torch.float8_e4m3fn).softmax(-1, dtype=x.dtype),
    ],
)
def test_any_spelling_of_a_softmax_is_judged(judged, spelled):
    assert judged(spelled, spelled, (4, 8)).passed


def test_a_subnormal_probability_hides_no_fault_beside_its_logarithm(judged):
    places = torch.arange(512).view(8, 64)

    def reference(x):
        return (x - 95 * (places == 64)).softmax(-1).log()

    def kernel(x):
        return (reference(x.double()) * (1 + 0.01 * (places == 67))).float()

    assert judged(reference, kernel, (8, 64)).failed_badly
