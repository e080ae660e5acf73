"""The faulty examples and the drop-in models stay in step with the kernels."""

import runpy

import pytest
import torch

import references
from examples.patching import ROOT, patched

NAMES = ["linear_scan", "gated_delta_attention", "fft_conv", "flow_ode", "dilated_conv_block"]


def load(folder, name):
    return runpy.run_path(str(ROOT / folder / f"{name}.py"))


@pytest.mark.parametrize("name", NAMES)
def test_a_faulty_example_differs_from_its_gate_only_in_the_kernel(name):
    right, faulty = load("fuzz", name)[name], load("examples/faulty", name)[name]
    assert faulty.reference is right.reference
    assert faulty.space is right.space
    assert faulty.kernel is not right.kernel


@pytest.mark.parametrize("old", ["no such text", "float"], ids=["absent", "ambiguous"])
def test_an_edit_that_does_not_apply_exactly_once_fails(old):
    with pytest.raises(ValueError, match=r"kernels/linear_scan\.cu must hold"):
        patched("linear_scan.cu", {old: ""})


@pytest.mark.parametrize(
    ("name", "reference", "arguments"),
    [
        ("fft_conv", references.FftConv, (3, 5)),
        ("flow_ode", references.FlowOde, (3, 7)),
        ("dilated_conv_block", references.DilatedConvBlock, (3, 5, 3, 2)),
    ],
)
def test_a_drop_in_gets_the_same_weights_from_the_same_seed(name, reference, arguments):
    states = []
    for model in (reference, load("examples/drop_in", name)["ModelNew"]):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(42)
            states.append(model(*arguments).state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)
