"""A known fault of PyTorch excuses its own failures, and no other."""

import pytest

from benchmarks.calibration.library_faults import known_fault

CRASH = "CUDA error: misaligned address"


@pytest.mark.parametrize(
    ("name", "layouts", "message", "is_known"),
    [
        ("cuda/attention", {"v": "offset-1"}, CRASH, True),
        ("cuda/attention", {"q": "sliced"}, "out has NaN or Inf where the reference has none", True),
        ("cuda/attention", {"v": "offset-1"}, "out differs from the reference", False),
        ("cuda/attention", {"v": "transposed"}, CRASH, False),
        ("cuda/attention", {"grad(out)": "offset-1"}, CRASH, False),
        ("compiled/attention", {"v": "offset-1"}, CRASH, False),
        ("cuda/average-pool", {"x": "channels-last"}, "grad(x) differs from the reference", True),
        ("cuda/average-pool", {"x": "channels-last"}, "out differs from the reference", False),
    ],
)
def test_a_fault_needs_its_operator_its_inputs_and_its_symptom(name, layouts, message, is_known):
    failure = {"case": {"layouts": layouts, "dtype": "float32"}, "message": message, "ratio": 100.0}

    assert (known_fault(name, failure) is not None) == is_known


@pytest.mark.parametrize(
    ("name", "case", "message", "ratio", "is_known"),
    [
        ("cuda/cumsum", {"dims": {"width": 300}}, "out differs", 1.5, True),
        ("cuda/cumsum", {"dims": {"width": 9}}, "out differs", 1.5, False),
        ("cuda/average-pool", {"layouts": {"x": "channels-last"}}, "grad(x) differs", 1.01, False),
        ("cuda/attention", {"layouts": {"q": "sliced"}, "dtype": "float64"}, "out has NaN", 100, False),
    ],
)
def test_a_fault_excuses_no_error_that_it_could_not_cause(name, case, message, ratio, is_known):
    failure = {"case": {"dtype": "bfloat16", **case}, "message": message, "ratio": ratio}

    assert (known_fault(name, failure) is not None) == is_known
