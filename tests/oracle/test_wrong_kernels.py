"""No false passes: small errors fail at any size, under the name that fits them."""

import gc

import pytest
import torch
from torch.nn import functional

import warpcheck as wc
from benchmarks.calibration.arithmetic import serial
from benchmarks.calibration.entry import Entry, space, stored
from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from warpcheck.model.case import Case
from warpcheck.model.trial import Status
from warpcheck.model.vocabulary import Kind, Precision
from warpcheck.oracle.bound import Bound
from warpcheck.oracle.pooling import has_large_elements, large_elements


def outcome(reference, kernel, shape, *, values="usual", dtype="float32", precision="float32", grads=()):
    dims = {f"n{axis}": size for axis, size in enumerate(shape)}
    entry = Entry("test", reference, kernel, space(dims, x=" ".join(dims)))
    case = Case(dims=dims, dtype=dtype, values={"x": values}, grads=grads)
    return Trial(entry, precision=Precision(precision)).run(case)


def failure(*arguments, **options):
    result = outcome(*arguments, **options)
    assert result.failed_badly, result
    return result.symptom


def layer_norm(x):
    return functional.layer_norm(x, x.shape)


def softmax(x):
    return x.softmax(-1)


def gram(x):
    return x @ x.T


def in_tf32(x):
    return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def test_one_percent_fails_a_layer_norm_over_a_million_elements():
    assert failure(layer_norm, lambda x: layer_norm(x) * 1.01, (2**20,)).kind is Kind.MISMATCH


def test_one_percent_in_one_element_fails_among_many():
    def kernel(x):
        out = layer_norm(x)
        out[out.argmax()] *= 1.01
        return out

    assert failure(layer_norm, kernel, (2**17,)).kind is Kind.MISMATCH


def test_a_long_softmax_fails_when_it_drops_a_few_terms():
    symptom = failure(softmax, lambda x: x.exp() / x[:-4096].exp().sum(), (393_216,))
    assert symptom.kind is Kind.MISMATCH


def test_one_percent_is_a_mismatch_in_every_operator():
    def off(result):
        if isinstance(result, tuple):
            return tuple(map(off, result))
        return result * 1.01 if result.is_floating_point() else result + 1

    kinds = {}
    for entry in {entry.reference: entry for entry in SETS["tuning"]() + SETS["held-out"]()}.values():
        wrong = Entry(entry.name, entry.reference, lambda *a, entry=entry: off(entry.kernel(*a)), entry.space)
        trial = Trial(wrong)
        result = trial.run(trial.nominal)
        kinds[entry.name] = result.failed_badly and result.symptom.kind
    assert kinds == dict.fromkeys(kinds, Kind.MISMATCH)


@pytest.mark.parametrize("shape", [(1,), (2,), (3, 5)])
def test_one_percent_is_a_mismatch_however_few_the_elements(shape):
    assert failure(torch.exp, lambda x: x.exp() * 1.01, shape).kind is Kind.MISMATCH


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (16, 64), (8, 1024)])
@pytest.mark.parametrize(
    ("rounded", "allowed_by"),
    [(in_tf32, "tf32"), (lambda x: x.half().float(), "tf32"), (lambda x: x.bfloat16().float(), "half")],
    ids=["tf32", "float16", "bfloat16"],
)
def test_hidden_short_arithmetic_is_a_precision_failure_unless_allowed(shape, rounded, allowed_by):
    symptom = failure(gram, lambda x: gram(rounded(x)), shape)
    assert symptom.kind is Kind.PRECISION
    assert "--precision" in symptom.message
    assert outcome(gram, lambda x: gram(rounded(x)), shape, precision=allowed_by).passed


def test_hidden_tf32_is_not_excused_as_a_long_sum_in_a_large_tensor():
    weight = torch.linspace(-1, 1, 81).view(3, 3, 3, 3).sin()

    def convolve(x):
        return functional.conv2d(x, weight.to(x))

    assert failure(convolve, lambda x: convolve(in_tf32(x)), (1, 3, 128, 128)).kind is Kind.PRECISION


def test_float32_arithmetic_on_float64_is_a_precision_failure():
    symptom = failure(softmax, lambda x: softmax(x.float()).double(), (4, 8), dtype="float64")
    assert symptom.kind is Kind.PRECISION


def test_the_drift_of_a_long_serial_sum_is_only_a_warning():
    result = outcome(torch.sum, serial, (2**20,), values="constant")
    assert (result.symptom.kind, result.symptom.mild) == (Kind.PRECISION, True)
    assert failure(torch.sum, lambda x: x.sum() * 1.01, (2**20,), values="shifted").kind is Kind.MISMATCH


def test_a_long_sum_whose_true_value_is_zero_may_drift_but_not_be_wrong():
    def centred(x):
        return (x - x.mean()).mean()

    def off_by(error):
        return outcome(centred, lambda x: centred(x) + error, (32, 32, 32)).symptom

    assert (off_by(2e-6).kind, off_by(2e-6).mild) == (Kind.PRECISION, True)
    assert (off_by(1e-3).kind, off_by(1e-3).mild) == (Kind.MISMATCH, False)


def test_a_large_error_is_not_put_down_to_coarse_arithmetic_however_sensitive_the_output():
    symptom = failure(lambda x: x[1:] - x[:-1], lambda x: x[1:] - x[:-1] + 0.3, (4,), values="large-mean")
    assert symptom.kind is Kind.MISMATCH


def test_a_variance_that_cancels_fails_at_a_large_mean():
    def one_pass(x):
        return (x - x.mean()) * (x.square().mean() - x.mean().square() + 1e-5).rsqrt()

    assert outcome(layer_norm, one_pass, (64,)).passed
    assert failure(layer_norm, one_pass, (64,), values="large-mean")


def test_a_wrong_gradient_fails():
    symptom = failure(softmax, lambda x: x.exp() / x.exp().sum().detach(), (7,), grads=("x",))
    assert symptom.kind is Kind.GRADIENT


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.001), ("float16", 1.02)])
def test_a_slightly_wrong_gradient_of_attentions_scores_fails(dtype, factor):
    def attention(factor):
        def attend(x):
            scores = x @ x.detach().flip(-2).mT / 4
            return softmax(scores.detach() + factor * (scores - scores.detach())) @ x.detach()

        return attend

    def judged(factor):
        return outcome(attention(1), stored(attention(factor)), (2, 8, 16), dtype=dtype, grads=("x",))

    assert judged(1).passed
    assert judged(factor).failed_badly


def test_a_wrong_index_fails_where_there_is_no_tie():
    assert failure(lambda x: x.argmax(-1), lambda x: x[:, :-1].argmax(-1), (64, 5)).kind is Kind.MISMATCH


def test_a_mask_of_minus_infinity_must_be_there():
    def masked(fill):
        return lambda x: x.masked_fill(torch.ones_like(x).triu(1) > 0, fill)

    assert failure(masked(-torch.inf), masked(0), (3, 3)).kind is Kind.MISMATCH
    assert failure(masked(-torch.inf), masked(torch.nan), (3, 3)).kind is Kind.MISMATCH
    assert outcome(masked(-torch.inf), masked(-1e30), (3, 3)).passed


def future(x, by=1):
    return torch.ones(x.shape[-2], x.shape[-2], dtype=torch.bool).triu(by)


def masked_scores(x, by=1):
    return (x @ x.mT * x.shape[-1] ** -0.5).masked_fill(future(x, by), -torch.inf)


def added_mask(x):
    return x.new_zeros(future(x).shape).masked_fill(future(x), -torch.inf)


def shifted_by_hand(x):
    terms = (masked_scores(x) - masked_scores(x).amax(-1, keepdim=True)).exp()
    return terms / terms.sum(-1, keepdim=True) @ x


CAUSAL = {
    "fused": lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=True),
    "boolean mask": lambda x: functional.scaled_dot_product_attention(x, x, x, ~future(x)),
    "added mask": lambda x: softmax(x @ x.mT / 2 + added_mask(x)) @ x,
    "baddbmm": lambda x: softmax(added_mask(x).baddbmm(x, x.mT, alpha=0.5)) @ x,
    "by hand": shifted_by_hand,
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("reference", CAUSAL)
def test_a_mask_inside_the_reference_does_not_excuse_its_rows(reference, dtype):
    def seeing(by):
        kernel = stored(lambda x: softmax(masked_scores(x, by)) @ x)
        return outcome(CAUSAL[reference], kernel, (2, 6, 4), dtype=dtype, grads=("x",))

    assert seeing(1).passed
    assert seeing(2).symptom.kind is Kind.MISMATCH


@pytest.mark.parametrize(
    ("reference", "values"),
    [(lambda x: x.abs().sqrt().sum(-1), "sparse"), (lambda x: (x - 30).sigmoid().log().sum(-1), "usual")],
)
def test_a_nan_from_modelled_rounding_excuses_nothing(reference, values):
    assert failure(reference, lambda x: reference(x) * 2, (3, 64), values=values).kind is Kind.MISMATCH


def test_a_kernel_may_avoid_the_overflow_of_its_reference():
    result = outcome(lambda x: (1 + x.exp()).log(), functional.softplus, (64,), values="large-mean")
    assert result.symptom is None


def test_an_overflow_that_the_reference_avoids_fails():
    assert failure(softmax, lambda x: x.exp() / x.exp().sum(), (64,), values="large").kind is Kind.NON_FINITE


def test_a_swallowed_infinity_is_a_warning():
    result = outcome(lambda x: x * 2, lambda x: (x * 2).nan_to_num(), (8,), values="inf")
    assert (result.symptom.kind, result.symptom.mild) == (Kind.NON_FINITE, True)


def test_a_case_that_zeros_or_the_input_would_pass_proves_nothing():
    assert outcome(torch.exp, torch.zeros_like, (8,), values="far-negative").status is Status.VACUOUS
    assert outcome(torch.sin, torch.clone, (8,), values="tiny").status is Status.VACUOUS


def test_whole_numbers_worked_out_in_floats_stay_exact():
    def every_other(x):
        return x[(torch.arange(4.0) * 2.0).floor().long()]

    assert failure(every_other, lambda x: x[torch.tensor([0, 1, 3, 5])], (8,)).kind is Kind.MISMATCH


def test_log_space_buys_a_scan_no_room_for_a_small_error():
    entry = next(entry for entry in SETS["tuning"]() if entry.name == "scan/log_space_64")
    wrong = Entry("test", entry.reference, lambda a, b: entry.reference(a * 0.99, b), entry.space)
    case = Case(dims={"b": 1, "t": 256, "d": 2}, dtype="float32", values={"a": "both-ends"})
    assert Trial(wrong).run(case).failed_badly


@pytest.mark.parametrize(
    ("factor", "values", "passes"),
    [(1.0005, "usual", True), (1.005, "usual", False), (1, "huge-mean", True), (1.1, "shifted", False)],
)
def test_a_targets_tolerance_holds_for_its_promise_and_only_widens_the_bound_beyond(factor, values, passes):
    def kernel(x):
        return (x * 0.7 - (x * 0.7).mean()) / (x * 0.7).std(correction=0) * factor

    entry = Entry("test", layer_norm, kernel, space({"n": 64}, x="n"))
    trial = Trial(entry, rtol=1e-3, atol=1e-6)
    assert trial.run(Case(dims={"n": 64}, dtype="float32", values={"x": values})).passed == passes


@pytest.mark.parametrize("values", [{"x": "constant"}, {"x": "large-mean", "weight": "constant"}])
def test_constant_values_do_not_make_a_wrong_bias_a_drifting_sum(values):
    right = next(entry for entry in SETS["tuning"]() if entry.name == "batch-norm/atomic")
    entry = Entry("", right.reference, lambda x, weight, bias: right.kernel(x, weight, bias + 1), right.space)
    case = Case(dims={"n": 64, "c": 4, "length": 1024}, dtype="float32", values=values)
    assert Trial(entry).run(case).failed_badly


def test_a_first_state_of_zeros_is_not_taken_for_a_log_gate():
    def scan(a, x, first):
        states = [first]
        for gate, value in zip(a.unbind(1), x.unbind(1), strict=True):
            states.append(gate * states[-1] + value)
        return torch.stack(states[1:], 1)

    def doubles_the_gradient(a, x, first):
        return scan(a.float(), x.float(), 2 * first.float() - first.detach()).to(x.dtype)

    dims = {"b": 2, "t": 40, "d": 4}
    inputs = space(dims, a=wc.tensor("b t d", values=wc.values.gate()), x="b t d", first="b d")
    case = Case(dims=dims, dtype="bfloat16", values={"first": "zeros", "x": "large"}, grads=("first",))
    assert Trial(Entry("", scan, doubles_the_gradient, inputs)).run(case).failed_badly


def test_a_count_that_is_equal_in_every_row_stays_exact():
    def count(x):
        return (x >= x.topk(4).values[:, -1:]).to(x.dtype).sum(-1, keepdim=True)

    places = torch.arange(16)
    symptom = failure(lambda x: x * (places < count(x)), lambda x: x * (places <= count(x)), (8, 16))
    assert symptom.kind is Kind.MISMATCH


@pytest.mark.parametrize(("size", "is_warning"), [(64, False), (1024, True)])
def test_one_percent_never_passes_a_sum_over_equal_rows(size, is_warning):
    def reference(x):
        return functional.layer_norm(x, x.shape[-1:]).mean(0) + 1

    result = outcome(reference, lambda x: reference(x) * 1.01, (size, size), values="constant")
    assert result.symptom.mild is is_warning


def test_a_float64_fft_is_held_to_ten_digits():
    def reference(x):
        return torch.fft.irfft(torch.fft.rfft(x).square())

    assert failure(reference, lambda x: reference(x) * (1 + 1e-10), (4, 428), dtype="float64").ratio > 10


def runs_of_the_reference(judged, kernel, **options):
    runs = []

    def reference(x):
        runs.append(x)
        return x.cumsum(-1).sin()

    return judged(reference, kernel, (4, 32), **options).symptom, len(runs)


def test_unwritten_memory_takes_fewer_runs_of_the_reference_than_another_nan(judged):
    def with_bits(bits):
        def kernel(x):
            out = x.cumsum(-1).sin()
            out.view(torch.int32)[0, 0] = bits
            return out

        return runs_of_the_reference(judged, kernel)

    (poison, few), (nan, more) = with_bits(-1), with_bits(0x7FFFFFFF)
    assert (poison.kind, nan.kind) == (Kind.UNINITIALIZED, Kind.NON_FINITE)
    assert poison.diagnostics.wrong == 1
    assert few < more


def test_float32_values_in_float64_give_the_same_warning_from_fewer_runs_of_the_reference(judged):
    def in_float32(x):
        return x.float().cumsum(-1).sin().double()

    options = {"dtype": "float64", "promised": ("float32",)}
    rounded, few = runs_of_the_reference(judged, in_float32, **options)
    blurred, more = runs_of_the_reference(judged, lambda x: in_float32(x) * (1 + 1e-12), **options)
    wrong, _ = runs_of_the_reference(judged, lambda x: in_float32(x) * 2, **options)
    assert (rounded.message, rounded.mild) == (blurred.message, True)
    assert few < more / 2
    assert (wrong.kind, wrong.mild) == (Kind.MISMATCH, False)


@pytest.mark.parametrize("odd", [0.0, 1.0, 100.0, -100.0, torch.inf, torch.nan])
@pytest.mark.parametrize("usual", [0.0, 1.0])
def test_the_quick_look_for_large_elements_agrees_with_the_mask(usual, odd):
    values = torch.tensor([*[usual] * 9, odd])
    for tensor in (values, values[:0], values[-1], values.cfloat(), torch.cat([values, values[:1] * 99])):
        assert has_large_elements(tensor) == bool(large_elements(tensor).any())


def test_judging_leaves_no_bound_for_the_collector(judged):
    gc.collect()
    gc.disable()
    try:
        assert judged(softmax, softmax, (4, 32)).passed
        assert not [each for each in gc.get_objects() if type(each) is Bound]
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("select", "values"),
    [(lambda x: functional.max_pool1d(x, 3), "ties"), (lambda x: x.topk(3).values.flip(-1), "constant")],
)
def test_a_gradient_that_goes_to_another_tied_element_is_not_taken_for_float32(judged, select, values):
    options = {"dtype": "float64", "promised": ("float32",), "values": values, "grads": ("x",)}
    assert judged(select, lambda x: select(x.flip(-1)).flip(-1), (200, 33), **options).passed


@pytest.mark.parametrize("down", [torch.floor, lambda x: x.to(torch.int8)], ids=["floor", "cast"])
def test_a_rows_largest_value_may_land_just_under_the_top_step(judged, down):
    def reference(x):
        return down(x / x.abs().amax(-1, keepdim=True) * 7)

    def by_reciprocal(x):
        return x * (7 / x.abs().amax(-1, keepdim=True))

    assert judged(reference, lambda x: down(by_reciprocal(x)), (64, 9)).passed
    assert judged(reference, lambda x: down(by_reciprocal(x)), (64, 1)).symptom is None
    assert judged(reference, lambda x: down(by_reciprocal(x).round()), (64, 64)).kind is Kind.MISMATCH
