"""Each kind of fault that public bug reports show is found with its trigger, and its right twin passes."""

import shutil
import subprocess
from pathlib import Path

import pytest

from warpcheck.model.vocabulary import Reach

# The twin, its triggers, and the sizes or tensors involved where only one answer is right.
FAULTS = {
    "tiles": [
        ("addressing:no_mask", "size", None),
        ("addressing:drops_tail", "size", "cols"),
        ("backward:drops_tail", "size", "cols"),
    ],
    "ranges": [
        ("ranges:no_maximum", "values", "x"),
        ("ranges:maximum_from_zero", "values", "x"),
        ("ranges:squares_in_half", "dtype values", "x"),
        ("carries:divides_by_gates", "values", "gate"),
    ],
    "options": [
        ("options:reads_absent_shift", "config", "shift"),
        ("options:shortcut_on_zero_shift", "values", "shift"),
        ("options:interleaves_groups", "config", "groups"),
        ("options:needs_two_options", "config", "shift doubles"),
        ("backward:assumes_ones", "", ""),
    ],
    "strides": [
        ("addressing:ignores_strides", "layout", "x"),
        ("addressing:ignores_row_stride", "layout", "x"),
        ("addressing:ignores_scale_stride", "layout", "scale"),
        ("addressing:mends_zero_stride", "layout", "x"),
        ("addressing:assumes_alignment", "layout size", "x cols"),
        ("addressing:misreads_channels_last", "layout", "x"),
        ("addressing:trusts_unit_strides", "layout size", "x cols"),
        ("backward:assumes_contiguous_upstream", "layout", "grad(out)"),
        ("backward:assumes_own_rows", "layout", "grad(out)"),
    ],
    "carries": [
        ("carries:carries_one_chunk", "size values", "gate length"),
        ("carries:wraps_short_sequences", "size", "length"),
        ("backward:needs_both_outputs", "config", ""),
    ],
    "ragged": [("carries:assumes_elements", "values", "bounds")],
}
RIGHT = [
    "addressing:right_images", "ranges:right_softmax", "ranges:right_variance", "ranges:right_rms",
    "options:right_optional", "options:right_groups", "carries:right_scan", "carries:right_window",
    "carries:right_ragged", "backward:right", "hidden_state:right_layer",
]  # fmt: skip


@pytest.mark.parametrize(
    ("address", "triggers", "involved"),
    [pytest.param(*fault, id=f"{kind}-{fault[0]}") for kind, faults in FAULTS.items() for fault in faults],
)
def test_fault_is_found(finds, address, triggers, involved):
    finds(address, triggers, involved)


@pytest.mark.parametrize("address", RIGHT)
def test_right_twin_passes(passes, address):
    passes(address)


def test_right_twin_passes_the_slow_probes_too(passes):
    result = passes("addressing:right", slow=["large", "sanitizer"])
    assert {"large", "side-stream", "same-address", "guard-before"} <= result.tally.covered["probes"]


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
@pytest.mark.parametrize("name", ["affine", "rows", "sequences"])
def test_twins_build_for_a_gpu_too(tmp_path, name):
    source = Path(__file__).with_name("twins") / f"{name}.cu"
    subprocess.run(["nvcc", "-std=c++17", "-ptx", source, "-o", tmp_path / "ptx"], check=True)


def test_variance_that_cancels(finds):
    # With one column it also leaves a rounding error where the answer is exactly zero.
    assert finds("ranges:one_pass_variance", "values", "x", also="size").reach == "nearby"


def test_read_before_a_tensor(finds):
    assert finds("addressing:prefetches_behind", "").kind == "out-of-bounds"


def test_hang_on_an_empty_sequence(finds):
    assert finds("carries:spins_on_empty", "values", "bounds", cases=100).kind == "hang"


@pytest.mark.parametrize("address", ["addressing:rows_in_grid_y", "backward:rows_in_grid_y"])
def test_launch_limit_only_warns(twin, address):
    (finding,) = twin(address, slow=["large"]).findings
    assert (finding.kind, finding.reach, finding.severity) == ("error", "extreme", "warn")
    assert finding.case.dims["rows"] == 65_536


def test_offsets_past_2_to_the_31(finds, on_gpu):
    if not on_gpu:
        pytest.skip("only a GPU can afford 2^31 elements")
    finding = finds("addressing:short_offsets", "size", slow=["large"], fail_on=Reach.EXTREME)
    assert finding.size >= 2**31


@pytest.mark.parametrize(
    ("address", "probe"),
    [("ranges:no_barrier", None), ("ranges:clears_too_soon", "warp-order"), ("ranges:loses_updates", "race")],
)
def test_race(twin, on_gpu, address, probe):
    result = twin(address, slow=["sanitizer"] * (probe == "race"))
    assert result.verdict == "fail"
    # A GPU may lose a race in every run, and then only the size stands out.
    if not on_gpu:
        (finding,) = result.findings
        assert "schedule" in finding.triggers
        assert finding.case.probe == probe


def test_barriers_pass(passes):
    passes("ranges:right_sum", slow=["sanitizer"])
