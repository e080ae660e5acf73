"""What a finding says must be true."""

import re

import pytest

import warpcheck as wc
from warpcheck.engine.phases.base import Phase, Proposal, When
from warpcheck.engine.phases.registry import PHASES
from warpcheck.model.case import Factor
from warpcheck.model.trial import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind


def attention(where="q <= kv"):
    return wc.Space(dims={"q": 16, "kv": 64}, inputs={"x": wc.tensor("q"), "y": wc.tensor("kv")}, where=where)


def said(log):
    return [(finding.involved, finding.case.dims, finding.passes_when) for finding in log.findings]


def test_a_size_that_only_follows_another_is_not_blamed(write, check):
    text = """
        import warpcheck as wc
        def reference(a, b): return a.sum() * b
        inputs = {"a": wc.tensor("m"), "b": wc.tensor("n")}
        space = wc.Space(dims={"m": 8, "n": 40}, inputs=inputs, where="m <= n")
        op = wc.Target(reference=reference, kernel=lambda a, b: reference(a, b) + (len(a) > 20), space=space)
    """
    result = check(write("op.py", text), pytorch=True, cases=120)
    assert said(result) == [(("m",), {"m": 21, "n": 21}, ("m is 3",))]
    assert result.findings[0].title == "wrong values when m is 21"
    assert set(result.tally.reasons) <= {"a wrong answer would have passed too"}


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda q, kv: q > 32, (("q",), {"q": 33, "kv": 33}, ("q is 3",))),
        (lambda q, kv: kv > 32, (("kv",), {"q": 1, "kv": 33}, ("kv is 5",))),
        (lambda q, kv: q > 32 and kv > 64, (("q", "kv"), {"q": 33, "kv": 65}, ("q is 3", "kv is 33"))),
    ],
)
def test_each_tied_size_is_blamed_for_its_own_part(explore, fails, expected):
    assert said(explore(attention(), lambda case: fails(**case.dims))) == [expected]


def test_sizes_that_can_only_move_together_are_blamed_together(explore):
    log = explore(attention("4 * q == kv"), lambda case: case.dims["q"] > 20, cases=60)
    ((involved, dims, (claim,)),) = said(log)
    assert (involved, dims) == (("q", "kv"), {"q": 21, "kv": 84})
    assert claim == "q is {q} and kv is {kv}".format(**log.baseline.case.dims)


def test_a_size_that_the_reference_ties_to_another_is_not_blamed(explore):
    def verdict(case):
        return (
            Outcome(Status.REJECTED, "too short") if case.dims["q"] > case.dims["kv"] else case.dims["q"] > 32
        )

    assert said(explore(attention(()), verdict)) == [(("q",), {"q": 33, "kv": 33}, ("q is 3",))]


def test_a_change_that_fails_in_another_way_is_not_said_to_pass(explore):
    def verdict(case):
        if case.dims["q"] > 8 and case.dtype == "float32":
            return Outcome(Status.FAILED, symptom=Symptom(Kind.WRONG_OUTPUT, "a wrong shape"))
        return case.dims["q"] > 8 and case.dtype == "float16"

    def cases(log):
        return [iter([Proposal(log.nominal.set(Factor("dtype"), "float16"))])]

    log = explore(attention(()), verdict, phases=[Phase(name="mine", cases=cases, when=When.FIRST), *PHASES])
    (finding,) = (finding for finding in log.findings if finding.kind is Kind.MISMATCH)
    assert (finding.triggers, finding.passes_when) == (("size", "dtype"), ("q is 3",))


FAULTS = [
    lambda q, kv: q > 32,
    lambda q, kv: kv % 2 == 0 and kv > 6,
    lambda q, kv: q * kv > 500,
    lambda q, kv: q == kv,
    lambda q, kv: q == 1 or kv > 100,
    lambda q, kv: kv - q > 30,
]


@pytest.mark.parametrize("where", [(), "q <= kv", "kv % q == 0"])
@pytest.mark.parametrize("fault", range(len(FAULTS)))
def test_every_claim_cites_a_trial_that_passed_and_nothing_ruled_out_is_run(explore, fault, where):
    log = explore(attention(where), lambda case: FAULTS[fault](**case.dims), seed=fault, cases=150)
    assert log.is_red and not log.unexamined()
    assert all(log.rules.admits(trial.case) for trial in log)
    passed = {trial.case.key for trial in log if trial.passed}
    for finding in log.findings:
        for claim in finding.passes_when:
            sizes = {
                name: int(size.replace(",", "")) for name, size in re.findall(r"(\w+) is ([\d,]+)", claim)
            }
            assert finding.case.resized(**sizes).key in passed
