"""No false alarms: a sample of the calibration set, and the cases that a simpler bound gets wrong."""

from dataclasses import replace

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize, scaled_dot_product_attention

import warpcheck as wc
from benchmarks.calibration.entry import Entry, space
from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from warpcheck.model.case import Case

ENTRIES = {entry.name: entry for group in ("tuning", "held-out") for entry in SETS[group]()}
ONE = {"rows": 1, "width": 1}
SIGNAL = {"batch": 1, "channels": 1, "length": 40, "taps": 3}
STEPS = {"b": 2, "t": 70, "d": 2}
HARD = {
    "softmax/online": Case(dims=ONE, dtype="float32", grads=("x",)),
    "cosine/split": Case(dims=ONE, dtype="float32", grads=("x", "y")),
    "layer-norm/folded": Case(dims=ONE, dtype="float32"),
    "attention/flash": Case(
        dims={"heads": 1, "queries": 3, "keys": 1, "d": 8}, dtype="bfloat16", grads=("q",)
    ),
    "causal-conv/fft": Case(dims=SIGNAL, dtype="float32", values={"x": "sparse", "response": "sparse"}),
    "scan/log_space_64": Case(dims=STEPS, dtype="float32", values={"a": "both-ends"}),
    "selective-scan/log_space": Case(dims=STEPS, dtype="float32", values={"step": "wide", "rate": "large"}),
    "gated-attention/chunks_of_64": Case(
        dims=STEPS | {"t": 3}, dtype="float32", values={"logs": "strong"}, grads=("logs",)
    ),
    "sort/last_of_a_tie": Case(dims={"rows": 5, "width": 515}, dtype="bfloat16"),
    "max-pool/shared_gradient": Case(
        dims={"rows": 2, "width": 9}, dtype="float32", values={"x": "constant"}, grads=("x",)
    ),
    "top-k/last_of_a_tie": Case(
        dims={"rows": 1, "width": 256}, dtype="float32", values={"x": "constant"}, grads=("x",)
    ),
    "softmax/from_log": Case(dims={"rows": 1, "width": 4}, dtype="float32", values={"x": "large"}),
    "rotary/fast": Case(dims={"rows": 95, "width": 4}, dtype="float32"),
}


def test_a_flushed_probability_may_meet_a_large_factor():
    dims, values = {"heads": 24, "queries": 9, "keys": 8, "d": 16}, {"k": "huge-end", "q": "large-mean"}
    case = Case(dims=dims, dtype="float32", values=values, grads=("q", "k", "v"), seed=774357)
    assert Trial(ENTRIES["attention/flash"]).run(case).passed


@pytest.mark.filterwarnings("ignore:this proves little")
@pytest.mark.parametrize(
    ("keys", "values"),
    [([0, -88], [1e-33, 1e4]), ([0, 0, 0, 0, -87, -88], [1e-12] * 4 + [-1e30 / torch.e, 1e30])],
    ids=["fused", "cancelling"],
)
def test_a_kernel_may_flush_before_it_normalizes(keys, values):
    q, k, v = (torch.tensor(each, dtype=torch.float32).view(1, 1, -1, 1) for each in ([1], keys, values))
    weights = k.mT.exp()
    weights[weights < torch.finfo().smallest_normal] = 0
    wc.assert_close(weights @ v / weights.sum(), scaled_dot_product_attention, q, k, v)


@pytest.mark.parametrize("name", HARD)
def test_a_hard_case_passes(name):
    trial = Trial(ENTRIES[name])
    outcomes = [trial.run(replace(HARD[name], seed=seed)) for seed in range(5)]
    assert [outcome.symptom for outcome in outcomes if outcome.symptom] == []
    assert {outcome.status.name for outcome in outcomes} <= {"PASSED", "VACUOUS"}


RARE = [
    ("cross-entropy/online", {"rows": 127, "width": 1}, "float32", {}, (), 803977),
    ("conv2d/winograd", {"c": 2, "o": 1, "h": 1, "w": 23}, "float32",
     {"weight": "huge-then-small"}, (), 635062),
    ("attention/flash", {"heads": 3, "queries": 511, "keys": 2, "d": 2}, "float16",
     {"grad(out)": "constant", "q": "shifted"}, ("q", "k", "v"), 299086),
    ("fused-attention/flash", {"heads": 2, "queries": 7, "keys": 1000, "d": 2}, "float16",
     {"v": "tiny"}, ("q", "k", "v"), 295572),
    ("sort/last_of_a_tie", {"rows": 9, "width": 384}, "bfloat16",
     {"x": "ties", "grad(out)": "sparse"}, ("x",), 904849),
    ("log-softmax/online", {"rows": 1, "width": 1}, "float64", {}, ("x",), 20),
    ("layer-norm/serial", {"rows": 4, "width": 512}, "float64", {"x": "constant"}, ("weight",), 887402),
    ("gated-attention/chunks_of_64", {"b": 2, "t": 3, "d": 2}, "float32",
     {"q": "huge-then-small"}, ("q", "k", "v", "logs"), 789528),
    ("gated-attention/chunks_of_64", {"b": 15, "t": 2, "d": 1}, "float32", {}, ("logs",), 307086),
    ("gated-attention/chunks_of_64", {"b": 5, "t": 7, "d": 4}, "float32",
     {"logs": "zeros", "q": "huge-then-small"}, ("q", "k", "v", "logs"), 639605),
    ("gated-attention/chunks_of_64", {"b": 5, "t": 7, "d": 4}, "float32",
     {"logs": "zeros", "q": "huge-then-small"}, ("q", "k", "v", "logs"), 215),
    ("batch-norm/atomic", {"n": 33, "c": 2, "length": 255}, "float32", {"x": "constant"}, (), 601783),
    ("layer-norm/folded", ONE, "float64", {"x": "ties", "weight": "large-mean"}, (), 728955),
    ("sort/last_of_a_tie", {"rows": 9, "width": 1027}, "float16", {}, (), 610171),
    ("gated-attention/chunks_of_64", {"b": 5, "t": 60, "d": 9}, "float32",
     {"logs": "strong", "v": "negative"}, (), 232312),
    ("logsumexp/online", {"rows": 46, "width": 19}, "float64", {"x": "huge-then-small"}, ("x",), 108365),
    ("linear-argmax/serial", {"m": 126, "k": 4, "n": 2}, "bfloat16",
     {"a": "zeros", "b": "constant"}, (), 905825),
    ("attention/flash", {"heads": 9, "queries": 4, "keys": 2, "d": 32}, "float16",
     {"k": "wide"}, ("q", "k", "v"), 857832),
    ("quantize/reciprocal", {"rows": 255, "width": 256}, "bfloat16", {"x": "signed"}, (), 457818),
    ("causal-conv/fft", {"batch": 15, "channels": 6, "length": 64, "taps": 8}, "float32",
     {"grad(out)": "huge-then-small", "x": "huge-end"}, ("x", "response"), 1),
    ("squared-error/atomic", {"rows": 1, "width": 49}, "float16",
     {"x": "tiny", "y": "tiny"}, ("x", "y"), 533909),
    ("attention/flash", {"heads": 24, "queries": 3, "keys": 6, "d": 2}, "float64",
     {"v": "far-negative", "k": "huge-start", "q": "huge-mean"}, ("q", "k", "v"), 659144),
    ("fft-conv/direct", {"batch": 30, "channels": 3, "length": 424, "taps": 4}, "float64", {}, ("x",), 428),
    ("causal-attention/online", {"heads": 9, "queries": 34, "keys": 3, "d": 2}, "bfloat16", {"k": "tiny"}, (),
     82313),
    ("gated-attention/chunks_of_64", {"b": 6, "t": 40, "d": 5}, "float32",
     {"q": "wide", "grad(out)": "huge-end"}, ("q", "k", "v", "logs"), 438222),
    ("gated-attention/chunks_of_16", {"b": 6, "t": 5, "d": 2}, "float16",
     {"q": "tiny", "grad(out)": "huge-then-small", "k": "tiny"}, ("q", "k", "v", "logs"), 675184),
    ("gated-attention/chunks_of_16", {"b": 1, "t": 4, "d": 4}, "float32",
     {"q": "huge-start", "v": "huge-start"}, ("q", "k", "v", "logs"), 378097),
]  # fmt: skip


@pytest.mark.parametrize(("name", "dims", "dtype", "values", "grads", "seed"), RARE)
def test_a_rare_draw_does_not_fail(name, dims, dtype, values, grads, seed):
    outcome = Trial(ENTRIES[name]).run(Case(dims=dims, dtype=dtype, values=values, grads=grads, seed=seed))
    assert outcome.status.name in ("PASSED", "VACUOUS", "FAILED") and not outcome.failed_badly


@pytest.mark.parametrize("rows", [98, 400, 2000])
@pytest.mark.slow
def test_equal_rows_may_round_alike(rows):
    case = Case(
        dims={"rows": rows, "width": 256},
        dtype="float32",
        layouts={"grad(out)": "expanded"},
        values={"x": "constant"},
        grads=("weight",),
        seed=142261,
    )
    outcome = Trial(ENTRIES["layer-norm/serial"]).run(case)
    assert outcome.judged
    assert not outcome.failed_badly


def test_the_modelled_logarithm_keeps_its_gradient_at_one():
    x = torch.tensor([-23.5], requires_grad=True)
    ENTRIES["softplus/fast"].kernel(x).backward()
    torch.testing.assert_close(x.grad, x.detach().sigmoid(), rtol=1e-5, atol=0)


@sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
def attention_that_asks_for_flash(q, k, v):
    return scaled_dot_product_attention(q, k, v)


@pytest.mark.parametrize("reference", [scaled_dot_product_attention, attention_that_asks_for_flash])
def test_attention_may_add_its_scores_one_by_one_where_the_reference_is_fused(reference):
    def kernel(q, k, v):
        scores = torch.zeros(*q.shape[:-1], k.shape[-2])
        for left, right in zip(q.double().unbind(-1), k.double().unbind(-1), strict=True):
            scores = (scores + left[..., None] * right[..., None, :]).float()
        return (scores / 32).softmax(-1) @ v

    dims, part = {"b": 2, "h": 2, "t": 5, "d": 1024}, wc.tensor("b h t d", values=wc.values.uniform(0, 1))
    entry = Entry("", reference, kernel, space(dims, Q=part, K=part, V=part))
    assert Trial(entry).run(Case(dims=dims, dtype="float32", values={"K": "large-mean"}, seed=784039)).passed


def test_drawn_cases_pass_and_few_prove_nothing():
    outcomes = []
    for entry in ENTRIES.values():
        trial = Trial(entry)
        outcomes += [(entry.name, case, trial.run(case)) for case in trial.cases(4, seed=1)]
    assert [each for each in outcomes if each[2].failed_badly] == []
    in_float32 = [outcome for _, case, outcome in outcomes if case.dtype == "float32"]
    assert sum(outcome.passed for outcome in in_float32) > 0.95 * len(in_float32)


@pytest.mark.parametrize(
    "mix",
    [
        torch.matmul,
        lambda p, v: torch.einsum("rl,ld->rd", p, v),
        lambda p, v: (p[..., None] * v).sum(1),
    ],
    ids=["matmul", "einsum", "sum"],
)
def test_threads_may_round_a_large_score_differently_before_a_norm(judged, mix):
    def mixed(x, y):
        return mix((1000 * x).softmax(-1), y)

    def with_errors(size):
        return lambda x, y: normalize(mixed(x, y) * (1 + size * torch.tensor([1.0, -1.0, 1.0])))

    def reference(x, y):
        return normalize(mixed(x, y))

    assert judged(reference, with_errors(4e-5), (2, 16), (16, 3)).passed
    assert not judged(reference, with_errors(1e-2), (2, 16), (16, 3)).passed
