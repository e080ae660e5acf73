"""Assistants prepare cases ahead of a search, and change nothing that it finds."""

from dataclasses import replace

import pytest
import torch

from warpcheck.execution.ahead.assignments import packed, unpacked

# The first call is slow, so that the search lasts long enough to get assistants.
TARGET = """
    import os, time
    from pathlib import Path
    import torch
    import warpcheck as wc

    HERE = Path(__file__).parent
    calls = []

    class Reference(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.linspace(1, 2, width))

        def forward(self, x):
            with (HERE / "references").open("a") as pids:
                print(os.getpid(), file=pids)
            {reference}
            return (x * self.scale).softmax(-1)

    class Kernel(Reference):
        def forward(self, x):
            time.sleep(0.01 if (HERE / "kernels").exists() else 1.1)
            with (HERE / "kernels").open("a") as shapes:
                print(tuple(x.shape), x.stride(), x.dtype, float(x.detach().nan_to_num().sum()), file=shapes)
            calls.append(x.shape)
            return (x * self.scale).softmax(-1) * (1.5 if {fault} else 1)

    space = wc.Space(
        dims={{"rows": 8, "width": 16}}, inputs={{"x": wc.tensor("rows width", grad=True)}}, init=["width"]
    )
    op = wc.Target(reference=Reference, kernel=Kernel, space=space)
"""
SLOW_KERNEL = """
    #include <cuda_runtime.h>
    #include <cstdint>

    __global__ void twice(const float* x, float* out, int64_t n) {
      volatile int turns = 0;
      while (turns < 12000000) turns = turns + 1;
      for (int64_t at = 0; at < n; ++at) out[at] = n == 31 ? x[at] : 2 * x[at];
    }

    extern "C" const char* run(const float* x, float* out, int64_t n, cudaStream_t stream) {
      twice<<<1, 1, 0, stream>>>(x, out, n);
      return nullptr;
    }
"""
SLOW_TARGET = """
    import os
    from pathlib import Path
    import torch
    import warpcheck as wc

    HERE = Path(__file__).parent
    library = wc.CudaLibrary(HERE.parent / "twice.cu")

    def kernel(x):
        with (HERE / "workers").open("a") as pids:
            print(os.getpid(), file=pids)
        library.call("run", x.contiguous(), out := x.new_empty(len(x)), len(x))
        return out

    space = wc.Space(dims={"n": 8}, inputs={"x": wc.tensor("n")})
    op = wc.Target(reference=lambda x: 2 * x, kernel=kernel, space=space, waive={"other-dtypes": "none"})
"""


@pytest.fixture
def search(check, write, tmp_path):
    def run(cores, fault="False", reference=""):
        file = write(f"{cores}/op.py", TARGET.format(fault=fault, reference=reference))
        result = check(file, pytorch=True, cases=90, cores=cores, reports=tmp_path / f"{cores}/reports")
        findings = [(each.id, each.title, each.case, each.diagnostics) for each in result.findings]
        # A refusal's message names the file.
        not_run = {name: why.replace(str(file), file.name) for name, why in result.tally.not_run.items()}
        told = replace(result.tally, not_run=not_run), findings, result.notes, result.problems
        calls, pids = ((file.parent / name).read_text().splitlines() for name in ("kernels", "references"))
        return told, calls, len(set(pids))

    return run


@pytest.mark.parametrize(
    "fault",
    ["x.shape[0] == 1 or not x.is_contiguous()", pytest.param("len(calls) == 70", marks=pytest.mark.slow)],
    ids=["of the inputs", "of what the worker ran before"],
)
def test_the_kernel_gets_the_same_calls_and_the_same_findings_with_any_number_of_cores(search, fault):
    (alone, calls_alone, one), (helped, calls_helped, several) = search(1, fault), search(3, fault)
    assert one == 1 < several
    assert alone[1]
    assert helped == alone
    assert calls_helped == calls_alone


@pytest.mark.slow
def test_a_slow_kernel_on_the_emulator_runs_in_several_workers_to_the_same_result(check, write, tmp_path):
    write("twice.cu", SLOW_KERNEL)

    def run(cores):
        file, reports = write(f"{cores}/op.py", SLOW_TARGET), tmp_path / f"{cores}/reports"
        skipped = ("many-calls", "race", "large")
        result = check(file, device="emulator", cases=60, cores=cores, reports=reports, skip_probes=skipped)
        workers = (file.parent / "workers").read_text().split()
        told = result.tally, [(each.title, each.case) for each in result.findings], result.coverage.never_ran
        return told, len(set(workers))

    (alone, few), (helped, more) = run(1), run(3)
    assert helped == alone
    assert more > few


OWN_OBJECT = """
    import time
    import warpcheck as wc

    SCALED, calls = object(), []

    def reference(x, mode):
        return 3 * x if mode is SCALED else x

    def kernel(x, mode):
        time.sleep(0.01 if calls else 1.1)
        calls.append(x)
        return 3 * x * (1.01 if len(x) == 129 else 1)

    space = wc.Space(dims={"n": 8}, inputs={"x": wc.tensor("n"), "mode": lambda: SCALED})
    op = wc.Target(reference=reference, kernel=kernel, space=space)
"""
REWRITES_A_FILE = """
    import sys, time
    from pathlib import Path
    import warpcheck as wc

    FACTOR, calls = Path(__file__).with_name("factor"), []
    with FACTOR.open("w") as file:
        time.sleep(60 * ("warpcheck.engine.assistant_process" in sys.modules))
        file.write("2")

    def kernel(x):
        time.sleep(0.05 if calls else 1.1)
        calls.append(x)
        return int(FACTOR.read_text()) * x

    space = wc.Space(dims={"n": wc.dim(8, min=1)}, inputs={"x": wc.tensor("n")})
    op = wc.Target(reference=lambda x: 2 * x, kernel=kernel, space=space)
"""


def test_a_reference_gets_its_own_objects_and_no_copies_of_them(check, write):
    result = check(write("op.py", OWN_OBJECT), pytorch=True, cases=200, cores=3)
    assert [finding.case.dims for finding in result.findings] == [{"n": 129}]


def test_a_file_that_races_its_own_copies_does_not_fail(check, write):
    result = check(write("op.py", REWRITES_A_FILE), pytorch=True, cases=30, cores=2)
    assert (result.verdict, result.tally.counts["judged"]) == ("pass", 30)


def test_a_search_goes_on_where_its_assistants_die(search):
    dies = "'warpcheck.engine.assistant_process' in __import__('sys').modules and os._exit(1)"
    (tally, findings, _, problems), _, several = search(3, reference=dies)
    assert several > 1
    assert (tally.counts["judged"], findings, problems) == (90, [], [])


@pytest.mark.parametrize(
    "tensor",
    [
        torch.arange(24.0).view(2, 3, 4).permute(2, 0, 1)[1:],
        torch.ones(3, dtype=torch.bfloat16).expand(2, 3),
        torch.ones(2, dtype=torch.complex64).conj(),
        torch.empty(0, 5),
        torch.tensor(True),
    ],
)
def test_a_prepared_tensor_keeps_its_values_and_its_strides(tensor):
    mine, theirs = object(), object()
    arrived, shared = unpacked(bytearray(packed((tensor, theirs), [theirs])), [mine])
    assert shared is mine
    assert (arrived.stride(), arrived.dtype) == (tensor.stride(), tensor.dtype)
    assert torch.equal(arrived, tensor)
