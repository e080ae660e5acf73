"""On a GPU, a search spends many cases on each compiled variant of a Triton kernel."""

import pytest
import torch

import warpcheck as wc

SPACE = wc.Space(
    dims={"batch": 2, "length": 256, "width": wc.dim(64, max=256)},
    inputs={name: wc.tensor("batch length width", grad=True) for name in ("x", "y")},
    dtypes=[torch.bfloat16, torch.float16],
)


def variant_of(case):
    length = case.dims["length"]
    return case.dims["width"], case.dims["batch"], case.dtype, length == 1, length % 16 == 0


@pytest.fixture
def search(explore):
    def run(verdict=lambda _: False, **chosen):
        chosen = {"skip_probes": ("guided", "sanitizer", "large", "launch-count"), "device": "cuda", **chosen}
        return explore(SPACE, verdict, variant_of=variant_of, **chosen)

    return run


def variants(log):
    return {variant_of(trial.case) for trial in log}


def test_a_timed_run_needs_far_fewer_variants_than_where_none_is_compiled(search):
    on_gpu, interpreted = (search(cases=200, budget=1e6, device=name) for name in ("cuda", "emulator"))
    assert on_gpu.judged == interpreted.judged == 200
    assert 10 < len(variants(on_gpu)) < 0.6 * len(variants(interpreted))


def test_a_run_that_is_long_enough_still_tries_every_size_of_the_plan(search):
    planned, limited = search(), search(cases=2000, budget=1e6)
    assert planned.tally.sizes["width"] <= limited.tally.sizes["width"]


def test_mixed_cases_vary_the_size_that_needs_no_compile(search):
    late = [trial.case for trial in search(cases=800)][-30:]
    around = {(case.dims["width"], case.dims["batch"], case.dtype, case.dims["length"]) for case in late}
    assert len({each[3] for each in around}) > 2


def test_a_fault_of_one_variant_and_one_family_of_values_is_found(search):
    log = search(lambda case: case.dims["width"] == 1 and bool(case.values), cases=800)
    assert log.is_red
