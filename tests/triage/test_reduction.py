from dataclasses import replace

import pytest

import warpcheck as wc
from warpcheck.model.budget import NETWORK, ORDINARY
from warpcheck.model.case import Factor
from warpcheck.triage.experiments import Experiments
from warpcheck.triage.reduction import Reduced, Reduction


def space_of(where=(), **dims):
    return wc.Space(dims=dims, inputs={"x": wc.tensor(list(dims))}, where=where)


def reduced(executor, **dims):
    failure = executor.trial(executor.log.nominal.resized(**dims), NETWORK)
    reduction = Reduction(Experiments(executor, failure))
    return reduction.shrink(reduction.isolate(failure))


def test_a_cheap_failure_shrinks_all_the_way(pretend):
    executor = pretend(space_of(n=500), lambda case: case.dims["n"] > 400)
    assert reduced(executor).trial.case.dims == {"n": 401}


@pytest.mark.parametrize("costly", ["weights", "reference"])
def test_a_network_with_a_small_input_gets_few_runs(pretend, costly):
    cost = replace(ORDINARY, **{costly: getattr(NETWORK, costly)})
    executor = pretend(space_of(n=500), lambda case: case.dims["n"] > 400, cost=cost)
    reduced(executor)
    assert executor.log.total <= 11


@pytest.mark.parametrize(("only_small", "reached"), [(False, 2**21), (True, 3)])
def test_a_mere_warning_is_not_tried_at_a_large_promised_size(pretend, only_small, reached):
    executor = pretend(space_of(n=wc.dim(2**21, among=[2**21])), lambda case: case.probe, baseline={"n": 3})
    failure = executor.trial(replace(executor.log.baseline.case, probe="warp-order", seed=9))
    reduction, before = Reduction(Experiments(executor, failure)), executor.log.total
    promoted = reduction.promote(Reduced(failure, (Factor("probe"),), failure.case), only_small=only_small)
    assert promoted.nearest.dims["n"] == reached
    assert [trial.case.seed for trial in executor.log.since(before)] == [9, executor.log.nominal.seed] * (
        not only_small
    )


def test_a_size_that_shrinks_to_the_baseline_s_is_no_trigger(pretend):
    space = space_of(n=9, k=9)
    executor = pretend(space, lambda case: case.dims["n"] >= case.dims["k"] >= 3, baseline={"n": 3, "k": 5})
    result = reduced(executor, n=4, k=4)
    assert (result.trial.case.dims, result.needed) == ({"n": 3, "k": 3}, (Factor("dims", "k"),))


@pytest.mark.parametrize(
    ("where", "fails", "smallest"),
    [
        ((), lambda m, n: m == n > 20, {"m": 21, "n": 21}),
        ("m == 2 * n", lambda m, n: n > 20, {"m": 42, "n": 21}),
        ("m - n == 128", lambda m, n: n > 20, {"m": 149, "n": 21}),
    ],
    ids=["the fault needs them equal", "a ratio", "a difference"],
)
def test_coupled_sizes_are_lowered_together(pretend, where, fails, smallest):
    nominal = {"m": 256 if where else 128, "n": 128}
    baseline = {"m": {(): 5, "m == 2 * n": 6}.get(where, 131), "n": 3}
    executor = pretend(space_of(where, **nominal), lambda case: fails(**case.dims), baseline=baseline)
    assert reduced(executor).trial.case.dims == smallest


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


ALWAYS_RAISES = """
import torch
class Model(torch.nn.Identity):
    pass
class ModelNew(torch.nn.Module):
    def forward(self, x):
        print(len(x), file=open({calls!r}, "a"))
        raise ValueError("it never works")
rows = 300
def get_inputs():
    return [torch.randn(rows)]
"""


def test_an_exception_that_is_a_refusal_at_other_sizes_is_not_shrunk(write, check, tmp_path):
    calls = tmp_path / "calls.log"
    (finding,) = check(write("pair.py", ALWAYS_RAISES.format(calls=str(calls))), pytorch=True).findings
    assert finding.case.dims == {"rows": 300}
    assert "299" not in calls.read_text().split()
