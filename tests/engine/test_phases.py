"""The search's own logic: phases, the log, and what it learns."""

import itertools

import pytest

import warpcheck as wc
from warpcheck.engine.phases.base import Phase, Proposal, Skipped, ask
from warpcheck.engine.phases.registry import PHASES
from warpcheck.execution import log as logging
from warpcheck.execution.clock import Clock
from warpcheck.model.trial import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind, Reach
from warpcheck.triage.experiments import Experiments

SPACE = wc.Space(dims={"m": 64, "n": 64, "k": 64}, inputs={"x": wc.tensor("m n"), "y": wc.tensor("k")})
REJECTED = Outcome(Status.REJECTED, "op.py:3: no", "the reference does not accept the case")


def test_a_phase_s_cases_run_and_a_skipped_one_gives_its_reason(explore):
    def series(log):
        yield Proposal(log.baseline.case.resized(m=777))

    added = [
        Phase(name="mine", cases=lambda log: [series(log)]),
        Phase(name="idle", cases=lambda _: Skipped("why")),
    ]
    log = explore(SPACE, lambda case: case.dims["m"] == 777, phases=[*PHASES, *added], cases=60)
    assert [finding.title for finding in log.findings] == ["wrong values when m is 777"]
    assert log.tally.not_run["idle"] == "why"


def test_a_failure_that_only_answers_a_question_is_examined_even_in_a_red_run(explore):
    def series(log):
        yield from ask(log, log.baseline.case.resized(m=777))

    phases = [*PHASES, Phase(name="mine", cases=lambda log: [series(log)])]
    log = explore(SPACE, lambda case: case.dims["m"] == 777 or case.dims["n"] == 1, phases=phases, cases=60)
    assert {finding.involved for finding in log.findings} == {("m",), ("n",)}


def test_a_failure_met_while_another_shrinks_is_examined(explore):
    def verdict(case):
        if case.dims["m"] == 40:
            return Outcome(Status.FAILED, symptom=Symptom(Kind.WRONG_OUTPUT, "a wrong shape"))
        return (
            Outcome(Status.FAILED, symptom=Symptom(Kind.RACE, "harmless", mild=True))
            if case.dims["m"] > 40
            else False
        )

    log = explore(SPACE, verdict, cases=5)
    assert [(each.severity, each.case.dims["m"]) for each in log.findings] == [("warn", 41), ("fail", 40)]


def test_a_failure_that_a_repeat_does_not_show_is_not_forgotten(explore):
    calls = itertools.count()
    assert explore(SPACE, lambda _: next(calls) == 0, cases=20).is_red


def test_the_log_of_a_long_search_stays_small_and_keeps_its_failures(explore, monkeypatch):
    monkeypatch.setattr(logging, "_KEPT_TRIALS", 20)

    def series(log):
        yield from ask(log, log.baseline.case.resized(m=777))

    phases = [*PHASES, Phase(name="mine", cases=lambda log: [series(log)])]
    log = explore(SPACE, lambda case: case.dims["m"] == 777, phases=phases, cases=300)
    assert (len(list(log)), log.judged >= 300, log.is_red) == (40, True, True)


@pytest.mark.parametrize(
    "skips",
    [
        lambda m, n, k: (m % 16 or n % 16) and REJECTED,
        lambda m, n, k: not m == n == k and REJECTED,
        lambda m, n, k: k not in (32, 64) and Outcome(Status.REFUSED, "no such head size"),
        lambda m, n, k: m * n * k > 400 and Outcome(Status.UNAFFORDABLE, "too large for this device"),
    ],
    ids=["multiples", "equal sizes", "few sizes", "a small device"],
)
def test_the_search_learns_what_can_be_judged(explore, skips):
    log = explore(SPACE, lambda case: skips(**case.dims), cases=800)
    counts = log.tally.counts
    assert (counts["judged"], log.problems) == (800, [])
    assert counts["skipped"] + counts["refused"] < counts["judged"] / 2


def test_a_search_that_cannot_judge_its_count_is_unchecked_and_says_why(explore):
    calls = itertools.count()
    log = explore(SPACE, lambda _: next(calls) > 20 and REJECTED, cases=100)
    (problem,) = log.problems
    assert "of 100 cases could be judged: the reference does not accept the case (" in problem


def test_each_skip_is_counted_under_its_own_cause(write, check):
    text = """
        import torch
        import warpcheck as wc

        def made(x):
            assert len(x) != 2
            return x

        def reference(x):
            assert len(x) != 17
            return x * 2 * (torch.nan if len(x) == 33 else 1)

        space = wc.Space(dims={"n": 8}, inputs={"x": wc.tensor("n", transform=made)}, where="n != 1")
        op = wc.Target(reference=reference, kernel=lambda x: x + x, space=space)
    """
    result = check(write("op.py", text), pytorch=True)
    assert result.verdict == "pass"
    assert set(result.tally.reasons) - {"a wrong answer would have passed too"} == {
        "its inputs or its module cannot be made at these sizes",
        "the reference does not accept the case",
        "the reference gives NaN",
    }


def test_a_pool_with_a_least_size_is_searched_in_full(write, check):
    text = """
        import torch

        rows, slots = 8, 16

        class Model(torch.nn.Module):
            def forward(self, pool, table):
                return pool[table].sum(1)

        ModelNew = Model

        def get_inputs():
            total = max(rows * slots + 3, 50)
            return [torch.randn(total, 4), torch.randperm(total)[: rows * slots].view(rows, slots)]
    """
    result = check(write("pair.py", text), pytorch=True, cases=100)
    assert (result.verdict, result.tally.counts["judged"]) == ("pass", 100)
    assert "the reference does not accept the case" not in result.tally.reasons
    assert 1 in result.tally.sizes["rows"]


def test_a_timed_search_that_judges_next_to_nothing_says_so(explore, monkeypatch):
    calls, made = itertools.count(), []
    monkeypatch.setattr(Clock, "seconds_left", property(lambda _: 1500 - len(made)))
    log = explore(SPACE, lambda case: made.append(case) or (next(calls) > 20 and REJECTED), budget=1)
    assert "cases could be judged" in log.problems[0]


def test_a_question_that_the_space_rules_out_gets_that_answer(explore):
    def series(log):
        log.note((yield from ask(log, log.baseline.case.resized(n=-1))).reason)

    phases = [*PHASES, Phase(name="asking", cases=lambda log: [series(log)])]
    assert "the space rules it out" in explore(SPACE, lambda _: False, phases=phases, cases=50).notes


def test_one_warning_stands_for_all_the_empty_tensors_and_one_for_all_the_launch_limits(explore):
    def verdict(case):
        kind = Kind.CRASH if case.dims["m"] == 0 else Kind.ERROR
        is_extreme = 0 in case.dims.values() or max(case.dims.values()) > 65_535
        return is_extreme and Outcome(Status.FAILED, symptom=Symptom(kind, "no"))

    sizes = sorted(finding.case.dims[finding.involved[0]] for finding in explore(SPACE, verdict).findings)
    assert sizes == [0, 65_536]


@pytest.mark.parametrize(("fail_on", "is_red"), [(Reach.NEARBY, True), (Reach.DECLARED, False)])
def test_a_kernel_that_is_wrong_wherever_it_can_be_afforded_is_judged_by_that_reach(explore, fail_on, is_red):
    space = wc.Space(dims={"n": wc.dim(4096, among=[4096])}, inputs={"x": wc.tensor("n")})
    too_large = Outcome(Status.UNSUPPORTED, "no room")
    log = explore(space, lambda case: case.dims["n"] < 4096 or too_large, fail_on=fail_on)
    assert (log.is_red, bool(log.problems)) == (is_red, not is_red)


def test_a_failure_that_needs_compiles_is_not_taken_apart_once_the_time_is_up(explore, monkeypatch):
    def trials_after_the_failure(**chosen):
        failed = []
        monkeypatch.setattr(Clock, "seconds_left", property(lambda _: -1000 if failed else 1000))
        monkeypatch.setattr(Experiments, "is_out_of_time", property(lambda _: bool(failed)))

        def fails(case):
            failed.extend([case] if failed or len(case.values) + len(case.layouts) > 1 else [])
            return bool(failed) and case == failed[0]

        log = explore(SPACE, fails, budget=100, variant_of=lambda case: case.dtype, **chosen)
        assert log.is_red
        return len({case.key for case in failed})

    assert trials_after_the_failure(device="cuda") < trials_after_the_failure()


def test_a_short_run_tries_each_option_however_many_tensors_there_are(explore):
    tensors = {name: wc.tensor("n") for name in "abcdefgh"}
    options = {name: wc.choice(False, True) for name in ("reverse", "causal", "scaled")}
    space = wc.Space(dims={"n": 64}, inputs=tensors | options)
    log = explore(space, lambda _: False, cases=15)
    assert {name for trial in log for name in trial.case.choices} == options.keys()


def test_the_baseline_is_one_whose_backward_pass_the_kernel_accepts(explore):
    space = wc.Space(dims={"m": 64, "n": wc.dim(64, min=32)}, inputs={"x": wc.tensor("m n", grad=True)})

    def verdict(case):
        return Outcome(Status.REFUSED, "too narrow") if case.grads and case.dims["n"] <= 8 else False

    log = explore(space, verdict, cases=100)
    assert log.baseline.case.dims["n"] == 16
    assert not log.baseline.insisted
    assert log.tally.counts["refused"] < 15
