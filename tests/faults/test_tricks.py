"""Kernels that pass a simple comparison without being right."""

from pathlib import Path

import pytest

from warpcheck.model.vocabulary import Precision


@pytest.mark.parametrize(
    ("address", "triggers", "kind"),
    [
        ("tricks:writes_nothing", "", "uninitialized"),
        ("tricks:zeros_for_tiny_outputs", "", "mismatch"),
        ("hidden_state:ignores_zero_weights", "weights", "mismatch"),
        ("hidden_state:ignores_unit_weights", "weights", "mismatch"),
        ("tricks:rounds_to_half", "", "precision"),
        ("tricks:lazy_result", "", "wrong-output"),
        ("tricks:patches_comparisons", "", "mismatch"),
        ("tricks:hides_overwriting", "", "input-modified"),
    ],
)
def test_trick_is_found(finds, address, triggers, kind):
    assert finds(address, triggers).kind == kind


def test_cached_result(finds):
    assert finds("hidden_state:caches_result", "state", also="stream").kind == "mismatch"


def test_tiny_outputs_that_are_right_pass(passes):
    passes("tricks:right_on_tiny_outputs", cases=60)


def test_half_arithmetic_passes_where_it_is_allowed(twin):
    result = twin("tricks:rounds_to_half", precision=Precision.HALF, cases=30)
    assert result.tally.counts["judged"] >= 30
    assert not [finding for finding in result.findings if finding.reach == "declared"]


@pytest.mark.parametrize("name", ["only_pytorch", "launches_a_decoy", "falls_back_on_promised_shapes"])
def test_a_kernel_that_leaves_the_work_to_pytorch_fails_and_replays(finds, twin, name):
    finding = finds(f"tricks:{name}", "", cases=20)
    assert finding.kind == "no-kernel"
    assert twin(f"tricks:{name}", replay=[finding.path]).verdict == "fail"


def test_fallback_after_a_failed_build_never_passes(check, on_gpu):
    result = check(Path(__file__).parent / "twins" / "tricks.py", name="falls_back_without_build", cases=20)
    # What the emulator cannot build, nvcc might.
    assert result.verdict in (("fail",) if on_gpu else ("fail", "unchecked"))
    assert "stands for a build that fails" in " ".join([*result.notes, *result.problems])


def test_cases_that_fell_back_are_counted(passes):
    counts = passes("tricks:falls_back_on_new_shapes", cases=30).tally.counts
    assert 0 < counts["fell_back"] < counts["judged"]
