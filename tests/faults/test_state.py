"""Mutation, hidden state, streams and autotuning."""

import importlib.util

import pytest

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")


@pytest.mark.parametrize(
    ("address", "changed"),
    [
        ("hidden_state:overwrites_input", "`x`"),
        ("hidden_state:drifts_its_weights", "`shift`"),
        ("backward:overwrites_upstream", "upstream gradient"),
    ],
)
def test_overwritten_argument_is_named(finds, address, changed):
    finding = finds(address, "")
    assert finding.kind == "input-modified"
    assert changed in finding.message


@pytest.mark.parametrize(
    ("address", "probe"),
    [
        ("hidden_state:shares_output", "second-call"),
        ("hidden_state:caches_by_address", "same-address"),
        ("hidden_state:copies_weights_once", "load-state-dict"),
        ("hidden_state:refreshes_only_on_loading", "weights-in-place"),
        ("backward:spoils_saved_tensor", "second-backward"),
    ],
)
def test_state_is_found_by_its_probe(finds, address, probe):
    # What is kept between calls also spoils a graph's replay.
    assert finds(address, "state", also="stream").case.probe == probe


def test_state_of_the_process_is_saved_with_its_earlier_call(finds, twin):
    finding = finds("hidden_state:keeps_first_strides", "size state", "cols")
    assert finding.case.earlier.dims["cols"] != finding.case.dims["cols"]
    assert twin("hidden_state:keeps_first_strides", replay=[finding.path]).verdict == "fail"


def test_launch_on_the_default_stream(finds):
    assert finds("hidden_state:default_stream", "stream").case.probe in ("side-stream", "cuda-graph")


def test_backward_pass_on_the_default_stream(finds):
    assert finds("backward:default_stream", "stream", cases=80).case.probe == "side-stream"


def test_launch_on_a_private_stream(twin, passes):
    assert twin("hidden_state:private_stream", cases=80).verdict == "fail"
    passes("hidden_state:waits_for_private_stream", cases=80, skip_probes=["cuda-graph"])


@needs_triton
def test_each_autotune_configuration_runs(finds):
    assert finds("tuned:grid_for_one_config", "size config").case.config == 2


@needs_triton
def test_trial_runs_that_are_not_undone(finds):
    assert finds("tuned:keeps_tuning_runs", "").kind == "mismatch"


@needs_triton
def test_right_tuned_kernel_passes(passes):
    tally = passes("tuned:right").tally
    assert "autotune" in tally.covered["probes"]
    assert "race" in tally.not_run
