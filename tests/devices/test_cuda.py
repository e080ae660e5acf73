"""The CUDA device, on a real GPU."""

import ctypes
from pathlib import Path

import pytest
import torch

from warpcheck.execution.devices import gpu_count, open_device
from warpcheck.model.observation import Conditions, Observation
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.library import CudaLibrary

pytestmark = [pytest.mark.own_process, pytest.mark.skipif(gpu_count() == 0, reason="needs a GPU")]

probes = CudaLibrary(Path(__file__).with_name("probes.cu"))


def observed(device, call, **conditions):
    device.begin(Conditions(**conditions))
    try:
        call()
    except Exception as error:
        return device.finish(error), error
    return device.finish(None), None


def ones(count):
    return torch.ones(count, device="cuda")


def test_memory_is_poisoned_and_only_own_launches_count():
    device = open_device("cuda")
    for guard in ("after", "before", "after"):
        device.begin(Conditions(guard=guard))
        source, target = ones(37) * 2, torch.empty(37, device="cuda")
        assert target.isnan().all() and target.data_ptr() % 16 == 0
        probes.call("copy", source, target, 37, 0)
        torch.fft.rfft(source[:, None] @ source[None])
        assert device.finish(None) == Observation(launches=1)
        assert target.tolist() == [2.0] * 37


def test_own_launches_can_be_left_out_while_those_of_pytorch_run():
    device = open_device("cuda")
    for skip in (True, False):
        device.begin(Conditions(skip_launches=skip))
        source, target = ones(37) * 2, torch.zeros(37, device="cuda")
        probes.call("copy", source, target, 37, 0)
        assert device.finish(None) == Observation(launches=1)
        assert (source.sum(), target.sum()) == (74, 0 if skip else 74)


@pytest.mark.parametrize(("guard", "shift"), [("after", 1), ("before", -1)])
def test_a_read_outside_a_tensor_faults(guard, shift):
    seen, _ = observed(
        open_device("cuda"), lambda: probes.call("copy", ones(8), ones(8), 8, shift), guard=guard
    )
    assert (seen.fault.kind, seen.healthy) == (Kind.OUT_OF_BOUNDS, False)


def test_a_write_into_the_alignment_slack_is_seen_once():
    device = open_device("cuda")
    kept = ones(5)
    for target in (lambda: ones(5), lambda: kept):
        seen, _ = observed(device, lambda target=target: probes.call("copy", ones(8), target(), 6, 0))
        assert (seen.fault.kind, seen.healthy) == (Kind.OUT_OF_BOUNDS, True)
        assert observed(device, lambda: ones(5))[0].fault is None


def test_a_launch_error_is_a_fault_unless_the_kernel_checks_it():
    device = open_device("cuda")
    x = ones(8)
    seen, _ = observed(device, lambda: probes.call("copy", x, x, 0, 0))
    assert seen.fault.kind == Kind.ERROR and "<<<(0, 1, 1), (256, 1, 1), 0>>>" in seen.fault.message
    seen, error = observed(device, lambda: (probes.call("copy", x, x, 0, 0), x + 1))
    assert error is not None and seen.fault.kind == Kind.ERROR and seen.healthy
    seen, error = observed(device, lambda: probes.call("checked_copy", x, x, 0))
    assert isinstance(error, RuntimeError) and "<<<(0, 1, 1)" in seen.failed_launch
    assert seen == Observation(launches=0, failed_launch=seen.failed_launch)


@pytest.mark.parametrize("stock", [False, True])
def test_running_out_of_memory_is_no_fault(stock):
    device = open_device("cuda", stock_allocator=stock)
    seen, _ = observed(device, lambda: torch.empty(2**38, device="cuda"))
    assert seen.unaffordable and seen.fault is None and seen.healthy
    assert observed(device, lambda: ones(3).sum().item()) == (Observation(launches=0), None)


def test_memory_stays_bounded():
    device = open_device("cuda")
    device.begin(Conditions())
    small = [ones(3) for _ in range(5000)]
    assert device.memory.held_bytes() < 2**30 and torch.stack(small).sum() == 15000
    assert torch.empty(2**30 + 1, device="cuda")[-1].isnan()
    del small
    assert device.finish(None).fault is None
    assert device.memory.held_bytes() < 2**30


def test_the_stacks_of_a_kernel_that_spills_can_be_given_back():
    device, values = open_device("cuda"), ones(1)

    def stack_bytes():
        ctypes.CDLL("libcuda.so.1").cuCtxGetLimit(ctypes.byref(size := ctypes.c_size_t()), 0)
        return size.value

    for _ in range(2):
        assert observed(device, lambda: probes.call("spill", values)) == (Observation(launches=1), None)
        assert stack_bytes() >= 8192
        device.spare_memory()
        assert stack_bytes() == 1024
    assert values.item() == 4


def test_a_busy_side_stream_exposes_a_launch_on_the_default_stream():
    device = open_device("cuda")
    source, target = ones(8), ones(8)
    probes.call("copy", source, target, 8, 0)
    for name, extra, is_wrong in (("copy", (0,), False), ("copy_on_default_stream", (), True)):
        device.begin(Conditions())
        source.fill_(0)
        with device.busy_side_stream():
            source.fill_(3)
            probes.call(name, source, target, 8, *extra)
        assert device.finish(None).ignored_stream == is_wrong
        assert target[0].item() == (0 if is_wrong else 3)


@pytest.mark.parametrize("stock", [False, True])
def test_a_graph_keeps_its_memory_between_replays(stock):
    device = open_device("cuda", stock_allocator=stock)
    source, graph = ones(9), torch.cuda.CUDAGraph()

    def call():
        target = torch.empty_like(source)
        probes.call("copy", source * 2, target, 9, 0)
        return target

    call()
    with torch.cuda.graph(graph):
        result = call()
    for value in (2, 5):
        device.begin(Conditions())
        bystanders = [ones(9) for _ in range(4)]
        source.fill_(value)
        graph.replay()
        assert device.finish(None) == Observation(launches=1)
        assert result.tolist() == [2 * value] * 9 and torch.stack(bystanders).sum() == 36


def test_a_kernel_that_cannot_be_captured_has_refused():
    device = open_device("cuda")

    def call():
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            ones(3).sum().item()

    seen, error = observed(device, call)
    assert error is not None and seen == Observation(launches=0, healthy=False)


def test_pytorch_s_own_libraries_work_on_guarded_memory():
    device = open_device("cuda")
    torch.backends.cudnn.benchmark = True
    assert torch.cuda.memory_allocated() == 0

    def call(size, dtype):
        x = torch.randn(3, size, size + 2, device="cuda", dtype=dtype, requires_grad=True)
        layers = torch.nn.Sequential(torch.nn.Conv1d(size, 5, 3), torch.nn.Linear(size, 7)).to("cuda", dtype)
        (layers(x).sum() + torch.fft.rfft(x.float()).abs().sum()).backward()
        assert x.grad.isfinite().all()

    for size, dtype, guard in (
        (7, torch.float32, "after"),
        (33, torch.half, "after"),
        (8, torch.half, "before"),
    ):
        assert observed(device, lambda s=size, d=dtype: call(s, d), guard=guard) == (
            Observation(launches=0),
            None,
        )
