from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

import warpcheck as wc
from warpcheck.core.case import Case
from warpcheck.core.outcome import Outcome, Status, Symptom
from warpcheck.core.space import Rules
from warpcheck.core.vocabulary import Kind
from warpcheck.search.allowance import NETWORK, ORDINARY
from warpcheck.search.runner import Runner
from warpcheck.search.shrink import Shrinker

FAILS = Outcome(Status.FAILED, symptom=Symptom(Kind.MISMATCH, "wrong"), shapes={"out": (1,)})


def runs_to_shrink(cost):
    rules, ran = Rules(wc.Space(dims={"n": 500}, inputs={"x": wc.tensor("n")})), []

    def run(case, _):
        ran.append(case)
        return FAILS if case.dims["n"] > 400 else Outcome(Status.PASSED, shapes=FAILS.shapes)

    runner = SimpleNamespace(
        rules=rules,
        run=run,
        last_cost=cost,
        ordinary=ORDINARY,
        elements=lambda case: case.dims["n"],
        known_status=lambda *_: None,
        pool=SimpleNamespace(is_fresh=False),
        clock=SimpleNamespace(interrupted=False, seconds_left=1),
    )
    runner.was_large = partial(Runner.was_large, runner)
    shrinker = Shrinker(runner, None, Case(dims=rules.nominal, dtype="float32"), FAILS, NETWORK)
    shrinker.shrink()
    return len(ran), shrinker.case.dims["n"]


def test_a_cheap_failure_shrinks_all_the_way():
    assert runs_to_shrink(ORDINARY)[1] == 401


@pytest.mark.parametrize("costly", ["weights", "reference"])
def test_a_network_with_a_small_input_gets_few_runs(costly):
    assert runs_to_shrink(replace(ORDINARY, **{costly: getattr(NETWORK, costly)}))[0] <= 10
