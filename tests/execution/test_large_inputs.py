"""Large inputs are filled on the GPU, and a worker that has had them hands their memory back."""

import pytest
import torch

import warpcheck as wc
from warpcheck.execution.devices import gpu_count
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Verdict

needs_gpu = pytest.mark.skipif(gpu_count() == 0, reason="needs a GPU")

LAYER = """
    import os, pathlib, torch, warpcheck as wc
    kept = []

    def kernel(x, w):
        with pathlib.Path(__file__).with_name("workers").open("a") as workers:
            print(os.getpid(), file=workers)
        {more}
        return x @ w.T

    space = wc.Space(
        dims=dict(m=4, n=wc.dim({n}, fixed=True), k=wc.dim(8192, fixed=True)),
        inputs=dict(x=wc.tensor("m k"), w=wc.tensor("n k")),
    )
    target = wc.Target(reference=lambda x, w: x @ w.T, kernel=kernel, space=space)
"""


def arguments(inputs, device, **case):
    rules = Rules(wc.Space(dims={"n": 3000}, inputs=inputs))
    return make_arguments(rules, Case(dims=rules.nominal, dtype="float32", **case), torch.device(device))


def test_what_a_transform_reads_stays_on_the_cpu():
    inputs = {
        "free": wc.tensor("n n"),
        "small": wc.tensor("n"),
        "read": wc.tensor("n n"),
        "reader": wc.tensor("n n", transform=lambda drawn, read: drawn + read),
    }
    assert [name for name, made in arguments(inputs, "meta").items() if made.is_meta] == ["free"]


@needs_gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "complex64", "bool"])
def test_the_values_are_the_same_on_both_devices(dtype):
    inputs = {"x": wc.tensor("n n", dtype=dtype)}
    for layout in ("contiguous", "expanded"):
        here, there = (arguments(inputs, device, layouts={"x": layout})["x"] for device in ("cpu", "cuda"))
        assert there.is_cuda and torch.equal(there.cpu().view(torch.uint8), here.view(torch.uint8))


@needs_gpu
@pytest.mark.parametrize("keeps", [False, True])
def test_only_a_worker_that_keeps_much_memory_is_replaced(check, write, keeps):
    file = write("layer.py", LAYER.format(n=20_000, more="kept.append(w.repeat(2, 1))" * keeps))
    assert check(file, pytorch=True, cases=4).verdict is Verdict.PASS
    workers = file.with_name("workers").read_text().split()
    assert (len(set(workers)) >= 4) == keeps


@needs_gpu
def test_a_fault_at_the_end_of_a_large_input_is_found_and_exported(check, write, command):
    file = write("layer.py", LAYER.format(n=1100, more="w = w.clone(); w[-1] = 0"))
    finding = check(file, pytorch=True, cases=4).findings[0]
    assert finding.diagnostics.first[1] == 1099
    assert command("warpcheck", "export", "--save", finding.path).returncode == 0
