"""No false alarms: a sample of the calibration set, and the cases that a simpler bound gets wrong."""

from dataclasses import replace

import pytest

from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from warpcheck.core.case import Case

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


@pytest.mark.parametrize("name", HARD)
def test_a_hard_case_passes(name):
    trial = Trial(ENTRIES[name])
    outcomes = [trial.run(replace(HARD[name], seed=seed)) for seed in range(5)]
    assert [outcome.symptom for outcome in outcomes if outcome.symptom] == []
    assert {outcome.status.name for outcome in outcomes} <= {"PASSED", "VACUOUS"}


def test_a_tie_may_move_a_sparse_gradient():
    values = {"x": "ties", "grad(out)": "sparse"}
    case = Case(dims={"rows": 9, "width": 384}, dtype="bfloat16", values=values, grads=("x",), seed=904849)
    assert Trial(ENTRIES["sort/last_of_a_tie"]).run(case).symptom is None


def test_drawn_cases_pass_and_few_prove_nothing():
    outcomes = []
    for entry in ENTRIES.values():
        trial = Trial(entry)
        outcomes += [(entry.name, case, trial.run(case)) for case in trial.cases(4, seed=1)]
    assert [each for each in outcomes if each[2].failed_badly] == []
    in_float32 = [outcome for _, case, outcome in outcomes if case.dtype == "float32"]
    assert sum(outcome.passed for outcome in in_float32) > 0.95 * len(in_float32)
