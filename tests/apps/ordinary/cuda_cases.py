"""Ordinary GPU tests. Each name begins with what is to become of it on the emulator."""

import contextlib
import copy
import unittest

import pytest
import torch

import warpcheck as wc
from kernels import FAULTS, RACES, launch, shifted

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture
def x():
    return torch.randn(64, device="cuda")


@pytest.fixture(scope="module")
def raising():
    return shifted(torch.randn(64).cuda(), 1)


@pytest.fixture(scope="module")
def quiet():
    with contextlib.suppress(RuntimeError):
        shifted(torch.randn(64).cuda(), 1)
    return object()


@pytest.fixture(scope="module")
def unsupported():
    torch.cuda.CUDAGraph().capture_begin()


def test_failed_stray_read_that_the_test_swallows(x):
    with pytest.raises(RuntimeError):
        shifted(x, 1)


def test_passed_after_a_fault(x):
    wc.assert_close(shifted(x) * 2, lambda x: x * torch.full_like(x, 2, device="cuda"), x)


def test_failed_inside_torch_compile(x):
    torch.compile(fullgraph=True)(shifted)(x, 1)


def test_failed_race(x):
    launch(RACES, "write_read", x, 40)


def test_failed_endless_kernel(x):
    launch(FAULTS, "endless", x[:1], 1)


def test_failed_by_its_own_assertion(x):
    assert not shifted(x).any()


@pytest.mark.xfail(strict=True)
def test_xfailed_known_fault(x):
    shifted(x, 1)


@pytest.mark.parametrize("turn", range(2))
def test_error_in_a_shared_fixture(raising, turn):
    raise SystemError("it must not be reached")


@pytest.mark.parametrize("turn", range(2))
def test_error_that_a_shared_fixture_swallows(quiet, turn):
    raise SystemError("it must not be reached")


@pytest.mark.parametrize("turn", range(2))
def test_skipped_for_a_shared_fixture(unsupported, turn):
    raise SystemError("it must not be reached")


class TestOld(unittest.TestCase):
    def test_failed_stray_read_in_unittest(self):
        with self.assertRaises(RuntimeError):
            shifted(torch.randn(64, device="cuda"), 1)


def test_skipped_large_launch(x):
    launch(FAULTS, "long_loop", x[:1], 10**5, blocks=10**6)


def test_skipped_large_product():
    x = torch.ones((), device="cuda").expand(2**12, 2**12)
    torch.einsum("ij,jk->ik", x, x)


def test_skipped_large_tensor():
    torch.empty(2**36, device="cuda")


def test_skipped_endless_python(x):
    while True:
        with contextlib.suppress(Exception):
            shifted(x)


def test_skipped_what_torch_has_only_for_a_gpu():
    torch.cuda.cudart()


def test_skipped_cpu_version_of_an_operator(x):
    library = torch.library.Library("ordinary", "DEF")
    library.define("copy(Tensor x) -> Tensor")
    library.impl("copy", torch.clone, "CPU")
    library.impl("copy", lambda x: shifted(x.cuda()), "CUDA")
    assert torch.equal(torch.ops.ordinary.copy(x).cpu(), torch.ops.ordinary.copy(x.cpu()))


def test_skipped_measurement():
    assert torch.cuda.max_memory_allocated() > 0


def test_passed_a_move_copies():
    host = torch.randn(8) * 2
    leaf = host.cuda().requires_grad_()
    leaf.sum().backward()
    assert not host.requires_grad and leaf.grad.is_cuda and leaf.cuda() is leaf and host.cpu() is host
    for move in (torch.Tensor.cuda, lambda t: t.to(leaf), lambda t: torch.as_tensor(t, device="cuda")):
        move(host).zero_()
    leaf.detach().cpu().zero_()
    assert host.all() and leaf.all()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_passed_on_each_device(device):
    layer = copy.deepcopy(torch.nn.GRU(4, 4).cuda().to(device))
    x = torch.randn(3, 4, device=device, requires_grad=True)
    out = layer(x)[0]
    out.sum().backward()
    with torch.device(device):
        made = torch.ones(2)
    tensors = (out, x.grad, made, x.new_ones(2), torch.ones_like(x), torch.tensor(2) * x, *layer.parameters())
    assert {each.device.type for each in tensors} == {device}
    assert torch.equal(shifted(made), made)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (torch.nn.LayerNorm(16), (500, 16)),
        (torch.nn.GroupNorm(2, 4), (100, 4, 5)),
        (torch.nn.Conv1d(4, 4, 3, groups=2), (100, 4, 5)),
        (torch.nn.Linear(8, 8, bias=False), (500, 8)),
    ],
)
def test_passed_torch_rounds_a_sum_once(layer, shape):
    x, gradients = torch.randn(shape, device="cuda").bfloat16(), []
    for dtype in (torch.bfloat16, torch.float32):
        out = (own := copy.deepcopy(layer).cuda().bfloat16().to(dtype))(x.to(dtype))
        out.backward(x[..., : out.shape[-1]].to(dtype))
        gradients.append([each.grad.bfloat16() for each in own.parameters()])
    torch.testing.assert_close(*gradients, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="type"):
        x @ x.mT.float()


def test_passed_seeds_and_versions():
    torch.cuda.manual_seed(3)
    first = torch.randn(4, device="cuda")
    torch.cuda.manual_seed_all(3)
    assert torch.equal(first, torch.randn(4, device="cuda"))
    assert torch.version.cuda and torch.accelerator.current_accelerator().type == "cuda"
