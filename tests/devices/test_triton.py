"""Triton on each device that this machine has."""

import functools
import importlib.util
import os
import runpy
import socket
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from warpcheck.execution.devices import gpu_count, open_device
from warpcheck.execution.devices.triton_record import record
from warpcheck.execution.devices.triton_tuning import configuration_count, pin_configuration
from warpcheck.model.observation import Conditions, Observation
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.activity import on_compiling

pytestmark = [
    pytest.mark.own_process,
    pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton"),
]
KERNELS = Path(__file__).with_name("triton_kernels.py")
DEVICES = ["emulator", "cuda"] if gpu_count() else ["emulator"]


def start(name):
    return open_device(name), SimpleNamespace(**runpy.run_path(str(KERNELS)))


def line_of(text):
    numbers = (number for number, line in enumerate(KERNELS.read_text().splitlines(), 1) if text in line)
    return f"{KERNELS}:{next(numbers)}"


def observed(device, call):
    device.begin(Conditions())
    try:
        call()
    except Exception as error:
        return device.finish(error), error
    return device.finish(None), None


@pytest.mark.parametrize("name", DEVICES)
def test_both_devices_agree(name):
    device, kernels = start(name)
    changes = []
    on_compiling(changes.append)
    x, out = torch.arange(40.0, device="cuda"), torch.zeros(1, device="cuda")
    seen, error = observed(device, lambda: kernels.row_sum[(1,)](x, out, 40, 16))
    assert (replace(seen, steps=0), error) == (Observation(launches=1), None)
    assert out.item() == 780
    assert name == "emulator" or (changes[0], changes[-1]) == (True, False)

    kernels.tanh_squared[(1,)](values := x / 10)
    torch.testing.assert_close(values[:16], (x[:16] / 10).tanh() ** 2)

    seen, refusal = observed(device, lambda: kernels.fill_unmasked[(1,)](x, 24))
    assert "power of 2" in str(refusal) and not (seen.fault or seen.unsupported)

    tile, product = torch.eye(16, device="cuda") * (1 + 2**-15), torch.zeros(16, 16, device="cuda")
    for precision, is_exact in ((None, False), ("ieee", True)):
        kernels.square[(1,)](tile, product, precision)
        assert (product[0, 0].item() > 1) == is_exact

    seen, _ = observed(device, lambda: kernels.fill_unmasked[(1,)](torch.zeros(12, device="cuda"), 16))
    assert seen.fault.kind == Kind.OUT_OF_BOUNDS


@pytest.mark.parametrize("name", DEVICES)
def test_each_case_runs_the_pinned_configuration(name):
    _, kernels = start(name)

    def result(kernel, index):
        pin_configuration(index)
        out = torch.zeros(1, device="cuda")
        kernel[(1,)](out)
        return out.item()

    # The second configuration does not compile, so it gives way to the third.
    assert [result(kernels.tuned, index) for index in range(4)] == [10, 30, 30, 10]
    assert configuration_count() == 3
    assert result(kernels.tuned_without_reset, 0) == 20

    # The tuning run counts too where the kernel scales in place.
    for kernel, is_in_place, expected in (
        (kernels.tuned_scale, False, 10),
        (kernels.tuned_scale, True, 100),
        (kernels.tuned_scale_with_reset, False, 10),
    ):
        pin_configuration(0)
        x, out = torch.ones(1, device="cuda"), torch.zeros(1, device="cuda")
        kernel[(1,)](x, out := x if is_in_place else out)
        assert out.item() == expected


def test_the_interpreter_changes_the_order_and_owns_up_to_tracking_no_races():
    device, kernels = start("emulator")
    out = torch.zeros(1, dtype=torch.int32)
    for conditions, last in ((Conditions(find_races=True), 4), (Conditions(schedule="reversed"), 0)):
        device.begin(conditions)
        kernels.sign_last[(5,)](out)
        assert (bool(device.finish(None).unsupported), out.item()) == (conditions.find_races, last)


def test_the_interpreter_s_own_limits_are_never_faults():
    device, kernels = start("emulator")
    x = torch.ones(16)
    for kernel, name, text in (
        (kernels.bessel, "j0", "libdevice.j0"),
        (kernels.in_assembly, "tanh.approx", "inline_asm"),
        (kernels.mapped, "map_elementwise", "map_elementwise"),
    ):
        seen, _ = observed(device, functools.partial(kernel[(1,)], x))
        assert name in seen.unsupported and line_of(text) in seen.unsupported and seen.fault is None, seen
    seen, _ = observed(device, lambda: kernels.sign_last.warmup(x, grid=(1,)).n_regs)
    assert "n_regs" in seen.unsupported
    seen, _ = observed(device, lambda: kernels.fill_unmasked[(10**6,)](x, 16))
    assert seen.unaffordable and seen.fault is None
    seen, _ = observed(device, lambda: kernels.fill_unmasked[(1,)](x, 32))
    assert seen.fault.lines == (f"{KERNELS}:19",)


def test_the_interpreter_finds_endless_loops_and_runs_samples():
    device, kernels = start("emulator")
    seen, _ = observed(device, lambda: kernels.count_up[(3,)](torch.zeros(1), 5, 0))
    assert seen.fault.kind == Kind.HANG
    seen, _ = observed(device, lambda: kernels.count_up[(3,)](torch.zeros(1), 10**6, 1))
    assert seen.unaffordable and seen.fault is None
    seen, _ = observed(device, lambda: kernels.collatz[(2000,)](torch.tensor([27])))
    assert seen.unaffordable and seen.fault is None
    _, refusal = observed(device, lambda: kernels.sign_last[(1, 65536)](torch.zeros(1)))
    assert "invalid argument" in str(refusal)

    device.begin(Conditions())
    x, out = torch.ones(2**22), torch.zeros(2**22)
    with device.sampling([x]):
        kernels.twice[(2**14 - 1,)](x, out)
    (places,) = device.knowledge.known(out)
    assert places[-1] == 2**22 - 1 and torch.equal(out[places], 2.0 * (places < 2**22 - 256))
    assert 8 < device.finish(None).sample.blocks_run <= 257


def test_block_pointers_and_descriptors_are_checked_and_recorded():
    device, kernels = start("emulator")
    from triton.tools.tensor_descriptor import TensorDescriptor

    out = torch.zeros(3, 8, dtype=torch.bfloat16)
    for fill, line in (
        (lambda rows: kernels.fill_block[(1,)](out, rows), line_of("tl.store(block")),
        (
            lambda rows: kernels.fill_described[(1,)](TensorDescriptor(out, [rows, 8], [8, 1], [4, 8])),
            line_of("descriptor.store"),
        ),
    ):
        device.begin(Conditions(watched=("out", (2, 7))))
        fill(3)
        assert [str(each) for each in device.last_store(out[2, 7].data_ptr())] == [line]
        assert device.finish(None).fault is None
        fault = observed(device, functools.partial(fill, 4))[0].fault
        assert (fault.kind, fault.lines) == (Kind.OUT_OF_BOUNDS, (line,))
    fault = observed(device, lambda: kernels.fill_misaligned[(1,)](torch.zeros(4)))[0].fault
    assert fault.kind == Kind.CRASH and "misaligned" in fault.message


def test_the_compiler_is_asked_once_and_its_own_troubles_are_no_refusal():
    device, kernels = start("emulator")
    import triton

    changes, out = [], torch.zeros(32)
    on_compiling(changes.append)
    for size in (16, 32):
        kernels.fill_unmasked[(1,)](out, size)
    assert changes == [True, False] and not record.notes

    def lacks_ptxas(*args, **kwargs):
        raise RuntimeError("Cannot find ptxas")

    with tempfile.TemporaryDirectory() as os.environ["WARPCHECK_CACHE"]:
        triton.compile = lacks_ptxas
        assert observed(device, lambda: kernels.sign_last[(3,)](out))[1] is None and out[0] == 2
        triton.compile = lambda *args, **kwargs: os._exit(1)
        assert observed(device, lambda: kernels.row_sum[(1,)](out, out, 32, 16))[1] is None and out[0] == 33
    assert list(record.notes) == [
        "Triton's compiler could not be asked about `sign_last`: RuntimeError: Cannot find ptxas",
        "Triton's compiler could not be asked about `row_sum`: it crashed",
    ]


@pytest.mark.parametrize("name", DEVICES)
def test_a_dtype_that_the_compiler_refuses_is_refused_after_one_that_it_accepts(name):
    device, kernels = start(name)

    def error_in(dtype):
        x = torch.ones(40, dtype=dtype, device="cuda")
        return observed(device, lambda: kernels.row_sum[(1,)](x, x, 40, 16))[1]

    assert error_in(torch.float32) is None and error_in(torch.float16) is None
    assert "re-assigned" in str(error_in(torch.float64))


def test_the_compiler_is_asked_in_a_worker_that_reports_its_compiles_on_a_socket():
    _, kernels = start("emulator")
    ours, theirs = socket.socketpair()
    on_compiling(lambda is_busy: ours.send(bytes([is_busy])))
    with tempfile.TemporaryDirectory() as os.environ["WARPCHECK_CACHE"]:
        kernels.fill_unmasked[(1,)](torch.zeros(16), 16)
    assert not record.notes and theirs.recv(8) == b"\1\0"


@pytest.mark.parametrize("name", DEVICES)
def test_a_graph_runs_nothing_until_it_is_replayed(name):
    device, kernels = start(name)
    x, out, total = (torch.zeros(size, device="cuda") for size in (40, 1, 1))

    def work():
        kernels.row_sum[(1,)](x * 2, out, 40, 16)
        total.add_(out)
        return total[:1] + 1

    def capture_and_replay():
        work()
        x.fill_(1)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = work()
        assert (out.item(), total.item()) == (0, 0)
        graph.replay()
        x.fill_(2)
        graph.replay()
        assert (out.item(), total.item(), result.item()) == (160, 240, 241)

    seen, error = observed(device, capture_and_replay)
    assert (error, seen.unsupported) == (None, None)


def test_a_graph_that_needs_a_value_is_left_to_a_gpu():
    device, _ = start("emulator")

    def capture():
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            torch.ones(1, device="cuda").item()

    assert "CUDA graphs need a GPU" in observed(device, capture)[0].unsupported
