import hashlib

import pytest
import torch

import warpcheck as wc
from warpcheck.inputs import layouts, noise, tensors
from warpcheck.inputs.families import families_of
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case
from warpcheck.model.parts import FLOAT_DTYPES, LAYOUTS
from warpcheck.model.space import Rules

DOMAINS = {
    "gate": (wc.values.gate(), lambda x: (x >= 0) & (x <= 1)),
    "interval": (wc.values.interval(0.3, 0.999), lambda x: (x >= 0.3) & (x <= 0.999)),
    "positive": (wc.values.positive(), lambda x: (x > 0) & x.isfinite()),
    "log_gate": (wc.values.log_gate(), lambda x: (x <= 0) & x.isfinite()),
    "unit_norm": (wc.values.unit_norm(), lambda x: (x.norm(dim=-1) - 1).abs() < 0.01),
    "signs": (wc.values.signs(), lambda x: x.abs() == 1),
    "indices": (wc.values.indices("n", low=2), lambda x: (x >= 2) & (x < 50)),
}


def drawn(domain, family, dtype="float32", shape="3 n", seed=0):
    rules = Rules(wc.Space(dims={"n": 50}, inputs={"x": wc.tensor(shape, values=domain)}))
    return make_arguments(rules, Case(dims={"n": 50}, dtype=dtype, values={"x": family}, seed=seed))["x"]


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("name", DOMAINS)
def test_every_family_stays_in_its_domain(name, dtype):
    domain, holds = DOMAINS[name]
    for family in families_of(domain):
        assert holds(drawn(domain, family, dtype).double()).all(), family


def test_gates_reach_both_ends():
    gates = drawn(wc.values.gate(), "both-ends")
    assert (gates.min(), gates.max()) == (0, 1)


@pytest.mark.parametrize("empty", [True, False])
def test_ragged_boundaries_rise_from_zero_to_the_total(empty):
    domain, shortest = wc.values.cu_seqlens("n", empty=empty), 50
    for family in families_of(domain):
        for seed in range(10):
            boundaries = drawn(domain, family, shape="6", seed=seed)
            assert (boundaries[0], boundaries[-1]) == (0, 50)
            shortest = min(shortest, int(boundaries.diff().min()))
    assert shortest == (0 if empty else 1)


def test_values_are_the_same_on_every_machine_and_release():
    """A saved failure with large tensors holds only their recipe."""
    digest = hashlib.sha256()
    for domain in (wc.values.normal(), wc.values.gate(), wc.values.unit_norm()):
        for family in ("usual", *({"large-mean", "near-1"} & set(families_of(domain)))):
            digest.update(drawn(domain, family, "float64").numpy().tobytes())
    assert digest.hexdigest()[:16] == "231ffe7e754b53ef"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_keeps_the_values_and_poisons_its_gaps(layout):
    values = (
        torch.arange(30.0).view(1, 1, 5, 6).expand(2, 3, 5, 6)[:, : 1 if layout == "odd-unit-strides" else 3]
    )
    placed = layouts.lay_out(values, layout, torch.device("cpu"))
    assert torch.equal(placed, values)
    usual = (values.contiguous().stride(), 0)
    assert ((placed.stride(), placed.storage_offset()) == usual) == (layout == "contiguous")
    storage = torch.empty(0).set_(placed.untyped_storage())
    assert int((~storage.isnan()).sum()) == values.numel() // (2 if layout == "expanded" else 1)
    assert storage[-1] == 29


@pytest.mark.parametrize("domain", [wc.values.normal(), *(domain for domain, _ in DOMAINS.values())])
def test_repeating_a_block_gives_the_values_of_a_whole_draw(domain, monkeypatch):
    monkeypatch.setattr(noise, "BLOCK", 41)
    for family in families_of(domain):
        whole = drawn(domain, family, "float16")
        with monkeypatch.context() as patch:
            patch.setattr(tensors, "BLOCK", 41)
            torch.testing.assert_close(
                drawn(domain, family, "float16"), whole, rtol=0, atol=0, equal_nan=True
            )
