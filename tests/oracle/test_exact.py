"""What only selects, copies or compares inputs is exact. Where PyTorch leaves a choice open, any passes."""

import pytest
import torch

import warpcheck as wc
from benchmarks.calibration.entry import Entry
from benchmarks.calibration.trial import Trial
from warpcheck.model.case import UPSTREAM, Case
from warpcheck.model.vocabulary import Kind


class ReluOpenAtZero(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.relu()

    @staticmethod
    def backward(ctx, upstream):
        return upstream * (ctx.saved_tensors[0] >= 0)


def last_argmax(x):
    return x.shape[1] - 1 - x.flip(1).argmax(1)


WRONG_AT_TIES = {
    "comparison": (lambda x, y: x > y, lambda x, y: x >= y),
    "choice of a branch": (
        lambda x, y: torch.where(x > y, x * 0.3, y),
        lambda x, y: torch.where(x >= y, x * 0.3, y),
    ),
    "argmax": (lambda x, _: x.argmax(1), lambda x, _: last_argmax(x)),
    "gather at the maximum": (
        lambda x, y: y.gather(1, x.max(1, keepdim=True).indices) * 0.3,
        lambda x, y: y.gather(1, last_argmax(x)[:, None]) * 0.3,
    ),
    "stable sort": (
        lambda x, _: x.argsort(stable=True),
        lambda x, _: x.shape[1] - 1 - x.flip(1).argsort(stable=True),
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", WRONG_AT_TIES)
def test_a_tie_that_pytorch_decides_must_go_its_way(judged, name, dtype):
    reference, wrong = WRONG_AT_TIES[name]
    assert judged(reference, reference, (6, 9), (6, 9), values="ties", dtype=dtype).passed
    assert judged(reference, wrong, (6, 9), (6, 9), values="ties", dtype=dtype).failed_badly


def test_relu_has_no_gradient_at_zero(judged):
    assert (
        judged(torch.relu, ReluOpenAtZero.apply, (6, 9), values="sparse", grads=("x",)).kind is Kind.GRADIENT
    )


def test_a_tie_of_computed_values_may_go_either_way(judged):
    assert judged(lambda x: (x * 0.3).argmax(1), lambda x: last_argmax(x * 0.3), (6, 9), values="ties").passed


@pytest.mark.parametrize("values", ["close", "large-mean"])
def test_a_selection_among_close_values_is_exact(judged, values):
    def second_best(x):
        return x.topk(2).values[:, 1]

    assert judged(lambda x: x.amax(1), second_best, (2, 8192), values=values).failed_badly
    wrong_index = judged(
        lambda x: x.topk(1).indices, lambda x: x.topk(2).indices[:, 1:], (2, 8192), values=values
    )
    assert wrong_index.failed_badly


def test_a_copy_is_exact_unless_rounding_was_allowed(judged):
    def through_half(x):
        return x.T.half().float()

    assert judged(torch.t, lambda x: x.T * (1 + 2**-22), (4, 8)).failed_badly
    assert judged(torch.t, through_half, (4, 8), precision="tf32").passed


def routed(x, **order):
    values, indices = x.topk(4, **order)
    return values.softmax(-1), indices


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("values", ["usual", "ties", "tiny"])
def test_an_unsorted_top_k_may_come_in_any_order(judged, dtype, values):
    def backwards(x):
        weights, indices = routed(x.flip(1))
        return weights.flip(1), x.shape[1] - 1 - indices.flip(1)

    outcome = judged(
        lambda x: routed(x, sorted=False), backwards, (50, 12), dtype=dtype, values=values, grads=("x",)
    )
    assert not outcome.symptom


def test_an_unsorted_top_k_must_still_hold_the_largest(judged):
    outcome = judged(lambda x: x.topk(4, sorted=False).values, lambda x: x.topk(5).values[:, 1:], (5, 12))
    assert outcome.failed_badly
    assert judged(lambda x: x.topk(4).values, lambda x: x.topk(4).values.flip(1), (5, 12)).failed_badly


@pytest.mark.parametrize("dtype", [torch.float32, torch.float8_e5m2])
def test_an_fp8_output_must_have_its_dtype(judged, dtype):
    def reference(x):
        return (x * 3).to(torch.float8_e4m3fn)

    assert judged(reference, reference, (4, 8)).passed
    assert judged(reference, lambda x: reference(x).to(dtype), (4, 8)).kind is Kind.WRONG_OUTPUT


def test_an_unsorted_top_k_keeps_its_freedom_when_flattened(judged):
    def flat(parts):
        return tuple(part.flatten() for part in parts)

    def backwards(x):
        return flat(part.flip(1) for part in routed(x))

    assert judged(lambda x: flat(routed(x, sorted=False)), backwards, (5, 12), grads=("x",)).passed


def test_scores_that_underflow_may_be_ranked_in_any_order(judged):
    def by_probability(x):
        return (x * 9).softmax(-1).topk(3).indices

    assert not judged(by_probability, lambda x: x.topk(3).indices, (20, 8), values="large").symptom


def last_first(levels, **options):
    """As `argsort`, but the last of a tie comes first."""
    return levels.shape[1] - 1 - levels.flip(1).argsort(stable=True, **options)


OPEN_TIES = {
    "topk": (lambda n, _: n.topk(3).indices, lambda n, _: last_first(n, descending=True)[:, :3]),
    "unsorted topk": (
        lambda n, _: tuple(n.topk(3, sorted=False)),
        lambda n, _: (n.topk(3).values, last_first(n, descending=True)[:, :3]),
    ),
    "sort": (lambda n, _: tuple(n.sort()), lambda n, _: (n.sort().values, last_first(n))),
    "routing": (lambda n, y: y.gather(1, n.argsort()) * 3, lambda n, y: y.gather(1, last_first(n)) * 3),
    "median": (lambda n, _: n.median(1).indices, lambda n, _: last_first(n)[:, 4]),
}
WRONG_AMONG_INTEGERS = {
    "argmax": (lambda n, _: n.argmax(1), lambda n, _: last_argmax(n)),
    "stable sort": (lambda n, _: n.argsort(stable=True), lambda n, _: last_first(n)),
    "order": (lambda n, _: n.argsort(), lambda n, _: n.argsort(descending=True)),
    "values": (lambda n, _: n.topk(3).values, lambda n, _: n.topk(4).values[:, 1:]),
}


@pytest.mark.parametrize("name", [*OPEN_TIES, *WRONG_AMONG_INTEGERS])
def test_a_tie_among_integers_is_open_only_where_pytorch_leaves_it(judged, name):
    def on_integers(function):
        return lambda x, y: function((x * 2).long() + 2**60, y)

    outcome = judged(*map(on_integers, (OPEN_TIES | WRONG_AMONG_INTEGERS)[name]), (40, 9), (40, 9))
    assert outcome.failed_badly == (name in WRONG_AMONG_INTEGERS)


def test_a_tie_may_move_a_large_upstream_gradient_among_small_ones():
    def pooled(x):
        return torch.max_pool1d(x, 9, 1, 4)

    space = wc.Space(dims={"rows": 16, "n": 128}, inputs={"x": wc.tensor("rows n", grad=True)})
    values = {"x": "constant", UPSTREAM: "wide"}
    case = Case(dims={"rows": 16, "n": 128}, dtype="float32", grads=("x",), values=values)
    assert not Trial(Entry("", pooled, lambda x: pooled(x.flip(-1)).flip(-1), space)).run(case).symptom
