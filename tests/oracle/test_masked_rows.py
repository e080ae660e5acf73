"""A row that a finite mask covers wholly is ill-conditioned, and must hide no fault in the other rows."""

import pytest
import torch
from torch.nn.functional import layer_norm, scaled_dot_product_attention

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


def test_a_softmax_under_vmap_is_judged(judged):
    assert judged(torch.vmap(lambda row: row.softmax(-1)), lambda x: x.softmax(-1), (4, 8)).passed
