"""Conformance: what both devices make of a kernel that breaks one of CUDA's rules."""

import pytest
import torch

X = torch.ones(32)
BAD_LAUNCHES = {
    "no blocks": {"grid": (0, 1)},
    "no threads": {"threads": 0},
    "too many rows of blocks": {"grid": (1, 65536)},
    "too many threads": {"threads": 1025},
    "too much shared memory": {"shared": 48 * 1024 + 4},
}


@pytest.mark.parametrize("launch", BAD_LAUNCHES.values(), ids=BAD_LAUNCHES)
def test_a_launch_error_is_a_fault_unless_it_is_checked(device, launch):
    unchecked = device.run("faults.copy", X, n=0, **launch)
    assert unchecked.kind == "error", unchecked
    checked = device.run("faults.checked_copy", X, n=0, **launch)
    assert checked.error and not checked.seen.fault, checked


def test_launches_at_the_limits(device):
    assert device.run("faults.copy", X, n=0, grid=(1, 65535), threads=1).result[0] == 1
    assert device.run("faults.copy", torch.ones(1024), n=0, shared=48 * 1024).result.all()


def test_launch_bounds(device):
    assert device.run("faults.bounded", X, threads=64).result[0] == 1
    assert device.run("faults.bounded", X, threads=65).kind == "error"


def test_static_and_dynamic_shared_memory_share_one_limit(device):
    assert device.run("faults.both_shared", X, n=0, shared=16384).result[0] == 1
    assert device.run("faults.both_shared", X, n=0, shared=16388).kind == "error"


def test_an_illegal_address_sticks_to_later_calls(device):
    run = device.run("faults.host_pointer", X)
    assert run.kind == "out-of-bounds" and "illegal memory access" in str(run.error), run


def test_an_overrun(device):
    assert device.run("faults.overwrite", torch.ones(1024), n=1).kind == "out-of-bounds"


def test_a_misaligned_vector(device):
    run = device.run("numbers.vectors", X, n=2, threads=1)
    assert run.kind == "crash" and "misaligned address" in run.seen.fault.message, run


def test_an_assertion(device):
    run = device.run("faults.assertion", X, n=31)
    assert run.kind == "crash" and "assert" in run.seen.fault.message, run


def test_the_default_stream_is_noticed_while_another_is_current(device):
    def on_side_stream(name):
        x = torch.ones(1, device=device.raw.torch_device)
        with device.raw.busy_side_stream():
            device.library("faults").call(name, x, x, 0, (1, 1, 1, 0))

    assert not device.observe(lambda: on_side_stream("copy")).seen.ignored_stream
    assert device.observe(lambda: on_side_stream("default_stream")).seen.ignored_stream
    assert not device.run("faults.default_stream", X, n=0).seen.ignored_stream


def test_fresh_tensors_are_poisoned(device):
    fresh = device.observe(lambda: torch.empty(100, dtype=torch.uint8, device=device.raw.torch_device))
    assert (fresh.result == 0xFF).all()
