from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

import warpcheck as wc
from warpcheck.execution.runner import Runner
from warpcheck.model.budget import NETWORK, ORDINARY
from warpcheck.model.case import Case, Factor
from warpcheck.model.outcome import Outcome, Status, Symptom
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Kind
from warpcheck.triage.shrink import Shrinker

FAILS = Outcome(Status.FAILED, symptom=Symptom(Kind.MISMATCH, "wrong"), shapes={"out": (1,)})


def recording_runner(size, fails, cost=ORDINARY):
    rules, ran = Rules(wc.Space(dims={"n": size}, inputs={"x": wc.tensor("n")})), []

    def run(case, _):
        ran.append(case)
        return FAILS if fails(case) else Outcome(Status.PASSED, shapes=FAILS.shapes)

    runner = SimpleNamespace(
        rules=rules,
        device="emulator",
        run=run,
        last_cost=cost,
        ordinary=ORDINARY,
        large=NETWORK,
        elements=lambda case: case.dims["n"],
        known_status=lambda *_: None,
        pool=SimpleNamespace(is_fresh=False),
        clock=SimpleNamespace(interrupted=False, seconds_left=1),
    )
    runner.was_large = partial(Runner.was_large, runner)
    return runner, ran


def runs_to_shrink(cost):
    runner, ran = recording_runner(500, lambda case: case.dims["n"] > 400, cost)
    shrinker = Shrinker(runner, None, Case(dims={"n": 500}, dtype="float32"), FAILS, NETWORK)
    shrinker.shrink()
    return len(ran), shrinker.case.dims["n"]


def test_a_cheap_failure_shrinks_all_the_way():
    assert runs_to_shrink(ORDINARY)[1] == 401


@pytest.mark.parametrize("costly", ["weights", "reference"])
def test_a_network_with_a_small_input_gets_few_runs(costly):
    assert runs_to_shrink(replace(ORDINARY, **{costly: getattr(NETWORK, costly)}))[0] <= 10


@pytest.mark.parametrize(("only_cheap", "reached"), [(False, 2**21), (True, 3)])
def test_a_mere_warning_is_not_tried_at_a_large_promised_size(only_cheap, reached):
    runner, ran = recording_runner(wc.dim(2**21, among=[2**21]), lambda case: case.probe)
    baseline = Case(dims={"n": 3}, dtype="float32", seed=5)
    failing = replace(baseline, probe="side-stream", seed=9)
    shrinker = Shrinker(runner, baseline, failing, FAILS, ORDINARY, needed=(Factor("probe"),))
    shrinker.promote(only_cheap=only_cheap)
    assert shrinker.nearest.dims["n"] == reached
    assert [case.seed for case in ran] == [failing.seed, baseline.seed] * (not only_cheap)


def test_a_size_that_shrinks_to_the_baseline_s_is_no_trigger():
    runner, _ = recording_runner(9, lambda case: case.dims["n"] >= case.dims["k"] >= 3)
    runner.rules = Rules(wc.Space(dims={"n": 9, "k": 9}, inputs={"x": wc.tensor("n k")}))
    baseline = Case(dims={"n": 3, "k": 5}, dtype="float32")
    shrinker = Shrinker(runner, baseline, baseline.resized(n=4, k=4), FAILS, ORDINARY)
    shrinker.prove()
    assert shrinker.needed == (Factor("dims", "n"), Factor("dims", "k"))
    shrinker.shrink()
    assert (shrinker.case.dims, shrinker.needed) == ({"n": 3, "k": 3}, (Factor("dims", "k"),))


PAIR_THAT_MINDS_ITS_STREAM = """
    import os, torch

    class Model(torch.nn.Module):
        def forward(self, x):
            return x * 2

    class ModelNew(torch.nn.Module):
        def forward(self, x):
            is_aside = torch.cuda.current_stream() != torch.cuda.default_stream()
            print(os.getpid(), file=open({log!r}, "a"))
            return x * (3 if is_aside else 2)

    def get_inputs():
        return [torch.randn(8, 8)]
"""


def test_a_warning_about_streams_costs_no_new_worker(write, check, tmp_path):
    log = tmp_path / "workers"
    pair = write("pair.py", PAIR_THAT_MINDS_ITS_STREAM.format(log=str(log)))
    (finding,) = check(pair, pytorch=True, cases=60, skip_probes=("cuda-graph",)).findings
    assert (finding.triggers, finding.severity, finding.recurs) == (("stream",), "warn", (5, 5))
    assert len(set(log.read_text().split())) == 1
