"""Large inputs are filled on the GPU, and a worker that has had them hands their memory back."""

import subprocess
import sys
from pathlib import Path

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
    import ctypes, os, pathlib, torch, warpcheck as wc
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
    inputs["reader"] = wc.tensor("n n", transform=lambda drawn, **known: drawn + known["read"])
    assert not any(made.is_meta for made in arguments(inputs, "meta").values())


@needs_gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "complex64", "bool"])
def test_the_values_are_the_same_on_both_devices(dtype):
    inputs = {"x": wc.tensor("n n", dtype=dtype)}
    for layout in ("contiguous", "expanded"):
        here, there = (arguments(inputs, device, layouts={"x": layout})["x"] for device in ("cpu", "cuda"))
        assert there.is_cuda and torch.equal(there.cpu().view(torch.uint8), here.view(torch.uint8))


@needs_gpu
@pytest.mark.parametrize(
    "keeping",
    [
        "",
        "kept.append(w.repeat(2, 1))",
        "ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.pointer(ctypes.c_void_p()), 8)",
    ],
)
def test_only_a_worker_that_may_keep_much_memory_is_replaced(check, write, keeping):
    file = write("layer.py", LAYER.format(n=20_000, more=keeping))
    assert check(file, pytorch=True, cases=4).verdict is Verdict.PASS
    workers = file.with_name("workers").read_text().split()
    assert (len(set(workers)) >= 4) == bool(keeping)


@pytest.mark.slow
def test_a_fault_at_the_end_of_a_large_input_is_found_and_exported(check, write, command):
    file = write("layer.py", LAYER.format(n=1100, more="w = w.clone(); w[-1] = 0"))
    finding = check(file, pytorch=True, cases=4).findings[0]
    assert finding.diagnostics.first[1] == 1099
    assert command("warpcheck", "export", "--save", finding.path).returncode == 0
    script = subprocess.run(
        [sys.executable, Path(finding.path, "repro.py")],
        capture_output=True,
        text=True,
        check=False,
        cwd=file.parent,
    )
    assert script.returncode == 1 and "AssertionError" in script.stderr, script.stderr
    assert sum(each.stat().st_size for each in Path(finding.path).iterdir()) < 2**23
