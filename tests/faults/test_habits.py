"""Modules and autograd functions as people write them, and the GPU's probes as far as a CPU can run them."""

from itertools import count
from types import SimpleNamespace

import pytest
import torch

from warpcheck.execution.job import Answer
from warpcheck.execution.workers import interpreter

QUICK = {"pytorch": True, "cases": 50}


@pytest.mark.parametrize(
    ("name", "probes"),
    [
        ("right_adapters", {"load-state-dict", "weights-in-place", "new-size"}),
        ("right_buffer", {"second-call"}),
        ("right_in_place", {"same-address", "second-backward"}),
    ],
)
def test_right_habit_passes(passes, name, probes):
    tally = passes(f"habits:{name}", **QUICK).tally
    assert probes <= tally.covered["probes"]
    assert "x" in tally.covered["gradients"]


@pytest.mark.parametrize("name", ["step", "running_peak", "penalty", "float8", "fixed_size"])
def test_unusual_reference_passes_its_right_kernel(passes, name):
    assert passes(f"habits:right_{name}", **QUICK).tally.counts["judged"] >= QUICK["cases"]


@pytest.mark.parametrize(
    ("name", "output"),
    [("forgets_residual", "inputs['x']"), ("wrong_gradient_in_place", "grad(x)"), ("wrong_float8", "out")],
)
def test_every_result_of_the_reference_is_compared(finds, name, output):
    assert finds(f"habits:{name}", "", pytorch=True, cases=10).diagnostics.output == output


def test_a_short_run_lists_the_probes_that_it_never_reached(passes):
    tally = passes("habits:right_buffer", pytorch=True, cases=3).tally
    assert tally.not_run["second-backward"] == "no case of it was judged"


def test_operators_run_their_cuda_versions(passes):
    passes("registered:right", pytorch=True, cases=5)


@pytest.mark.parametrize("name", ["saves_outside_its_context", "shares_gradient"])
def test_backward_pass_that_shares_memory_between_calls(finds, name):
    assert finds(f"habits:{name}", "state", **QUICK).case.probe == "second-call"


def test_weight_that_only_the_kernel_freezes(finds):
    assert finds("habits:freezes_an_adapter", "", pytorch=True, cases=5).kind == "gradient"


def _repeated(results):
    """The results that are judged, of 20 runs that give these."""
    job = SimpleNamespace(program=SimpleNamespace(runs=20), replication=None)
    running = interpreter.Interpreter(None, None, job)
    running._run_steps = lambda: [Answer(0, {"out": next(results)})]
    return [answer.outputs for answer in running.run()]


@pytest.mark.parametrize(
    ("usual", "odd"), [([True], [False]), ([1j], [-1j]), ([torch.nan, 1.0], [torch.nan, 2.0])]
)
def test_repeat_picks_the_odd_result_out(monkeypatch, usual, odd):
    monkeypatch.setattr(interpreter, "monotonic", lambda: 0)
    _, furthest = _repeated(torch.tensor(odd if run == 7 else usual) for run in count())
    assert furthest["out"][-1] == odd[-1]


def test_repeat_of_a_slow_kernel_ends_before_it_counts_as_a_hang(monkeypatch):
    monkeypatch.setattr(interpreter, "monotonic", count(step=3).__next__)
    _, last = _repeated(map(torch.tensor, count(1)))
    assert last["out"] == 2
