"""Errors that each element's bound lets through: a bias, and what a long axis or a large value could hide."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from warpcheck.model.case import Case
from warpcheck.model.vocabulary import Kind

SHORT = ["bfloat16", "float16"]
OPERATORS = {
    "scale": lambda x: x * 1.7,
    "norm": lambda x: functional.rms_norm(x, x.shape[-1:]),
    "product": lambda x: x @ x.flip(1).T,
    "attention": lambda x: (x @ x.flip(0).T / 16).softmax(-1) @ x,
}


def stored(operator, store):
    return lambda x: store(operator(x.float()), x.dtype)


def towards(target):
    def store(values, dtype):
        nearest, limit = values.to(dtype), target(values).to(dtype)
        is_past = (nearest.float() - values) * (limit.float().clamp(-1e9, 1e9) - values) < 0
        return torch.where(is_past, torch.nextafter(nearest, limit), nearest)

    return store


@pytest.mark.parametrize("dtype", SHORT)
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(("roundoffs", "kind"), [(-5, Kind.BIAS), (4.5, Kind.BIAS), (2, None), (-1, None)])
def test_a_common_factor_fails_beyond_three_roundoffs(judged, dtype, name, roundoffs, kind):
    factor = 1 + roundoffs * torch.finfo(getattr(torch, dtype)).eps / 2
    kernel = stored(OPERATORS[name], lambda values, short: (values * factor).to(short))
    outcome = judged(stored(OPERATORS[name], torch.Tensor.to), kernel, (96, 64), dtype=dtype)
    assert outcome.judged and outcome.kind is kind
    assert kind is None or outcome.symptom.share == pytest.approx(abs(factor - 1), rel=0.05)


@pytest.mark.parametrize("dtype", SHORT)
@pytest.mark.parametrize("name", ["norm", "product"])
@pytest.mark.parametrize(
    ("target", "way"), [(torch.zeros_like, "towards zero"), (lambda x: torch.full_like(x, torch.inf), "up")]
)
def test_rounding_one_way_fails(judged, dtype, name, target, way):
    outcome = judged(OPERATORS[name], stored(OPERATORS[name], towards(target)), (32, 32), dtype=dtype)
    assert outcome.kind is Kind.ROUNDING and f"rounded {way}" in outcome.symptom.message


def test_truncation_shows_behind_other_roundings_and_a_rounded_scale(judged):
    def kernel(x):
        inverse = x.float().square().mean(-1, keepdim=True).rsqrt().bfloat16()
        return towards(torch.zeros_like)(x.float() * inverse * 1.003, x.dtype)

    assert judged(OPERATORS["norm"], kernel, (1024, 64), dtype="bfloat16").kind is Kind.ROUNDING


@pytest.mark.parametrize("dtype", SHORT)
def test_a_scale_rounded_to_16_bits_passes_however_it_falls(judged, dtype):
    step = torch.finfo(getattr(torch, dtype)).eps
    for scale in [1 + step * share for share in (0.2, 0.35, 0.49, 0.51, 0.7)] + [3 + step, 0.1, 96**-0.5]:
        rounded = float(torch.tensor(scale).to(getattr(torch, dtype)))
        assert judged(lambda x, s=scale: x * -s, lambda x, s=rounded: x * -s, (128, 64), dtype=dtype).passed


def test_a_long_axis_loosens_only_the_outputs_that_sum_over_it(judged):
    def reference(x):
        return x * 3, x.abs().sum(0)

    shape = (8192, 2)
    assert judged(reference, lambda x: (x * 3, x.abs().sum(0) * 1.0001), shape).passed
    assert judged(reference, lambda x: (x * 3.0003, x.abs().sum(0)), shape).failed_badly
    assert judged(lambda x: x.abs().sum(1), lambda x: x.abs().sum(1) * 1.0001, shape).failed_badly


def test_a_huge_prefix_does_not_hide_the_error_of_a_suffix_sum(judged):
    def suffix_sums(x):
        return x.flip(-1).cumsum(-1).flip(-1)

    def by_subtraction(x):
        return x.sum(-1, keepdim=True) - x.cumsum(-1) + x

    assert judged(suffix_sums, by_subtraction, (4, 48)).passed
    assert judged(suffix_sums, by_subtraction, (4, 48), values="huge-start").failed_badly
    assert judged(suffix_sums, lambda x: x @ torch.ones(48, 48).tril(), (4, 48), values="huge-start").passed


def test_a_huge_sequence_does_not_hide_the_error_of_the_next(judged):
    def packed(x):
        return torch.cat([x[:16].cumsum(0), x[16:].cumsum(0)])

    def by_offset(x):
        sums = x.cumsum(0)
        return torch.cat([sums[:16], sums[16:] - sums[15]])

    assert judged(packed, by_offset, (64,), values="huge-start").failed_badly


@pytest.mark.parametrize(
    ("promised", "dtype", "works_in", "is_mild"),
    [
        (["bfloat16"], "float32", torch.float16, True),
        (["float32"], "float64", torch.float32, True),
        (["float32"], "float64", torch.float16, False),
        (["bfloat16", "float32"], "float32", torch.float16, False),
    ],
)
def test_an_unpromised_dtype_need_only_be_as_accurate_as_the_promised(
    judged, promised, dtype, works_in, is_mild
):
    def kernel(x):
        return OPERATORS["product"](x.to(works_in).to(x.dtype))

    outcome = judged(OPERATORS["product"], kernel, (8, 16), dtype=dtype, promised=promised)
    assert (outcome.kind, outcome.symptom.mild) == (Kind.PRECISION, is_mild)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_float64_ffts_on_the_cpu_are_precise(norm):
    x = torch.randn(3, 428, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    turns = np.outer(np.arange(428), np.arange(428)) % 428 * (2 * np.arccos(np.longdouble(-1)) / 428)
    exact = (
        x.numpy()
        @ (np.cos(turns) - 1j * np.sin(turns))
        / {"backward": 1, "ortho": 428**0.5, "forward": 428}[norm]
    )
    half, whole = torch.fft.rfft(x, norm=norm), torch.fft.fft(x.cdouble(), norm=norm)
    limit = 4e-15 * abs(exact).max()
    assert abs(half.numpy() - exact[:, :215]).max() < limit and abs(whole.numpy() - exact).max() < limit
    assert (torch.fft.irfft(half, 428, norm=norm) - x).abs().max() < 1e-14
    assert (torch.fft.ifft(whole, norm=norm) - x).abs().max() < 1e-14
    for transform in (torch.fft.rfft2, torch.fft.fft2, torch.fft.hfft, torch.fft.irfft2):
        single = transform(x.float(), norm=norm)
        torch.testing.assert_close(
            transform(x, norm=norm).to(single.dtype), single, rtol=0, atol=1e-4 * single.abs().max()
        )


def test_a_delta_rule_gets_more_room_only_where_its_steps_undo_each_other():
    entry = next(entry for entry in SETS["16-bit"]() if entry.name == "fla/chunk-delta-rule")
    trial = Trial(
        replace(
            entry, kernel=lambda *given: entry.reference(*given).roll(1, -1) * 0.3 + entry.reference(*given)
        )
    )
    case = Case(dims={"t": 65}, dtype="bfloat16", values={"q": "shifted"})
    aligned = replace(case, values={"q": "shifted", "k": "aligned"})
    assert trial.run(case).symptom.ratio > 1.3 * trial.run(aligned).symptom.ratio > 1.3


@pytest.mark.parametrize(("factor", "kind"), [(1.025, Kind.BIAS), (1.004, None)])
def test_a_single_loss_is_held_to_its_factor_too(judged, factor, kind):
    def loss(scale):
        return lambda x: (x.float().square().mean() * scale).to(x.dtype)

    kinds = {judged(loss(1), loss(factor), (64, 64), dtype="bfloat16", seed=seed).kind for seed in range(6)}
    assert kinds - {None} == {kind} - {None}


def test_truncating_every_second_element_fails(judged):
    def store(values, dtype):
        out = values.to(dtype)
        out[:, ::2] = towards(torch.zeros_like)(values, dtype)[:, ::2]
        return out

    outcome = judged(OPERATORS["norm"], stored(OPERATORS["norm"], store), (32, 64), dtype="bfloat16")
    assert outcome.kind is Kind.ROUNDING
