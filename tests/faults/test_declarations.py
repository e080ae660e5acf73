"""What a space or target declares is searched, and what it excuses is excused."""

import pytest


@pytest.mark.parametrize(
    ("address", "triggers", "involved"),
    [
        ("options:loses_sign_of_scalar", "config", "gain"),
        ("options:narrows_indices", "size", "rows"),
        ("options:given_wider_bands", "size", "side"),
        ("carries:ignores_initial_state", "", ""),
        ("carries:short_counts", "size", "tokens"),
    ],
)
def test_fault_is_found(finds, address, triggers, involved):
    finds(address, triggers, involved)


@pytest.mark.parametrize(
    "address", ["options:forgets_conjugate", "backward:detaches_an_output", "backward:freezes_its_weights"]
)
def test_gradient_fault_is_found(finds, address):
    assert finds(address, "", cases=20).kind == "gradient"


def test_float32_arithmetic_in_an_unpromised_float64_only_warns(twin):
    (finding,) = twin("options:narrows_float64").findings
    assert (finding.kind, finding.triggers, finding.severity) == ("precision", ("dtype",), "warn")


def test_gradient_that_is_wrong_only_when_asked_for_alone(finds):
    finding = finds("backward:needs_both_inputs", "config")
    assert finding.case.grads == ("scale",)
    assert "every input requires a gradient" in finding.passes_when


def test_each_variant_is_searched(finds):
    assert finds("options:assumes_a_matrix", "", cases=20).case.variant == "batched"


@pytest.mark.parametrize(
    "address",
    [
        "options:right_ranks", "options:right_complex", "options:right_lookup", "options:right_casts",
        "options:given_triangles", "carries:never_given_empty", "backward:right_layer",
        "backward:declared_scratch", "backward:declared_no_grad", "hidden_state:declared_scratch",
    ],
)  # fmt: skip
def test_kernel_passes_within_its_declarations(passes, address):
    passes(address, cases=150)


@pytest.mark.parametrize(
    ("address", "probe"),
    [("hidden_state:waives_streams", "side-stream"), ("options:waives_float64", "other-dtypes")],
)
def test_waived_probe_is_listed_as_not_run(passes, address, probe):
    tally = passes(address, cases=150).tally
    assert tally.not_run[probe].startswith("waived: ")
    assert probe not in tally.covered["probes"]
