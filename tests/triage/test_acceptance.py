"""An accepted fault stays accepted, and hides no other."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

import warpcheck as wc
from warpcheck.model.trial import Diagnostics, Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.store import failures

ROW_SUMS = """
    import torch
    import warpcheck as wc

    def kernel(x):
        whole_pairs = x[:, : x.shape[1] // 2 * 2]
        out = whole_pairs.double().square().sum(1).to(x.dtype)
        {also}
        return out

    space = wc.Space(dims={{"rows": 16, "width": 128}}, inputs={{"x": wc.tensor("rows width")}})
    op = wc.Target(reference=lambda x: x.square().sum(1), kernel=kernel, space=space)
"""


@pytest.fixture
def after_accepting(write, check):
    """A kernel drops the last of an odd number of columns, which at large widths shows only by luck."""
    findings = check(write("op.py", ROW_SUMS.format(also="")), pytorch=True, cases=30).findings
    (accepted,) = (finding for finding in findings if finding.severity == "fail")
    failures.accept(Path(accepted.path), "known")
    return lambda also="", **chosen: check(write("op.py", ROW_SUMS.format(also=also)), pytorch=True, **chosen)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_fault_that_shows_by_luck_stays_accepted(after_accepting, seed):
    result = after_accepting(seed=seed)
    assert [finding.title for finding in result.findings if finding.severity == "fail"] == []
    assert (result.verdict, sum(bool(finding.accepted) for finding in result.findings)) == ("pass", 1)


@pytest.mark.parametrize(
    "also",
    [
        "out *= 1.01 if x.shape[1] > 60 and (x > 500).any() else 1",
        "out *= 2 if min(x.shape) > 60 else 1",
    ],
    ids=["large values in long rows", "two large sizes"],
)
def test_a_second_fault_at_the_same_sizes_fails(after_accepting, also):
    result = after_accepting(also)
    assert result.verdict == "fail"
    assert all(finding.case.dims["width"] > 60 for finding in result.findings if finding.severity == "fail")


def test_a_failure_with_fewer_conditions_than_the_accepted_one_is_new(explore):
    space = wc.Space(dims={"m": 64, "n": 64}, inputs={"x": wc.tensor("m n")})
    (known,) = explore(space, lambda case: min(case.dims.values()) > 20).findings
    saved = [replace(known, accepted="known")]
    assert not explore(space, lambda case: min(case.dims.values()) > 20, saved=saved, seed=2).is_red
    assert explore(space, lambda case: case.dims["n"] > 20, saved=saved).is_red


SQUARE = wc.Space(dims={"m": 64, "n": 64}, inputs={"x": wc.tensor("m n")})


def failing(kind=Kind.MISMATCH, ratio=1e6, mild=False):
    place = {"output": "out", "shape": (1,), "axes": ("n",), "wrong": 1, "first": (0,), "worst": (0,)}
    diagnostics = Diagnostics(**place, got=2, expected=1, bound=1 / ratio, ratio=ratio, reference_error=None)
    return Outcome(Status.FAILED, symptom=Symptom(kind, "wrong", diagnostics, mild=mild))


def accepted(log):
    return [replace(finding, accepted="known") for finding in log.findings]


def odd_and_long(case):
    return case.dims["n"] > 32 and case.dims["n"] % 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            lambda case: case.dims["n"] > 20 and failing(Kind.PRECISION, 2, mild=True),
            lambda case: case.dims["n"] > 100 and failing(),
        ),
        (
            lambda case: case.dims["n"] > 20 and failing(),
            lambda case: case.dims["n"] > 20 and case.layouts and failing(Kind.CRASH),
        ),
        (
            lambda case: case.dims["n"] % 32 == 31 and failing(),
            lambda case: odd_and_long(case) and case.values and failing(),
        ),
        (
            lambda case: case.dims["n"] % 32 == 31 and failing(),
            lambda case: odd_and_long(case) and case.layouts and failing(ratio=50),
        ),
    ],
    ids=["behind a warning", "another symptom", "values at odd sizes", "a layout at odd sizes"],
)
def test_an_acceptance_hides_no_other_fault(explore, old, new):
    saved = accepted(explore(SQUARE, old, cases=120))
    assert saved and not explore(SQUARE, old, saved=saved, seed=2).is_red
    assert explore(SQUARE, lambda case: new(case) or old(case), saved=saved).is_red


def test_an_unsteady_failure_that_was_fixed_covers_no_other(explore):
    chance = random.Random(1).random
    found = accepted(explore(SQUARE, lambda case: case.dims["n"] > 20 and chance() < 0.7, cases=60))
    saved = [finding for finding in found if not finding.is_steady][:1]
    assert (
        saved and explore(SQUARE, lambda case: case.dtype == "float16" and chance() < 0.6, saved=saved).is_red
    )


@pytest.mark.parametrize(
    ("before", "factor", "verdict"),
    [("1.002", "1.003", "pass"), ("1.12", "70", "fail"), ("1.002", "70 if len(x) > 200 else 1.002", "fail")],
    ids=["a little more", "far more", "far more at other sizes"],
)
def test_an_acceptance_covers_errors_of_its_own_order(write, check, before, factor, verdict):
    text = """
        import warpcheck as wc

        space = wc.Space(dims={{"n": 16}}, inputs={{"x": wc.tensor("n")}})
        kernel = lambda x: x * 3 * (({}) if len(x) > 20 else 1)
        op = wc.Target(reference=lambda x: x * 3, kernel=kernel, space=space)
    """
    (finding,) = check(write("op.py", text.format(before)), pytorch=True, cases=30).findings
    failures.accept(Path(finding.path), "known")
    assert check(write("op.py", text.format(factor)), pytorch=True, cases=120, seed=2).verdict == verdict
