# Exported by warpcheck. Run it from the repository's root. It raises while the fault is there.

import importlib
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

root = Path.cwd()
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False


sys.path[:0] = [str(root), str(root / "examples/libraries")]
try:
    importlib.import_module("warpcheck")
except ImportError:  # Of the target, only its kernel is needed.
    for name in ("warpcheck", "warpcheck.values", "warpcheck.properties"):
        sys.modules[name] = mock.MagicMock(Target=SimpleNamespace)
names = {}
names = runpy.run_path(str(root / "examples/libraries/liger_swiglu.py"), names)
kernel = names["liger_swiglu"].kernel


def overwritable(leaf):
    """The same memory, as an earlier layer's result: autograd lets no operator overwrite a leaf."""

    class Intermediate(torch.autograd.Function):
        forward = staticmethod(lambda ctx, leaf: leaf.detach())
        backward = staticmethod(lambda ctx, upstream: upstream)

    return Intermediate.apply(leaf)


def check(name, got, expected, bound):
    """`expected` is what the reference gave in float64."""
    got = torch.as_tensor(got).detach().to(expected.device, expected.dtype)
    assert got.shape == expected.shape, f"{name} has shape {list(got.shape)}, not {list(expected.shape)}"
    error = (got != expected).double() if got.dtype == torch.bool else (got - expected).abs().double()
    wrong = (error.nan_to_num(torch.inf, torch.inf) > bound).nonzero().tolist()
    for index in wrong[:5]:
        print(f"{name}{index} = {got[tuple(index)].item()}, expected {expected[tuple(index)].item()}")
    assert not wrong, f"{len(wrong)} of {got.numel()} elements of {name} are wrong"


def reproduce():
    model = kernel
    inputs = {
        "a": torch.full((1, 1), -0.635439634, dtype=torch.float32).to(device).requires_grad_(),
        "b": torch.full((1, 1), 0.0814000443, dtype=torch.float32).to(device),
        "gate_scale": 1.0,
        "out_scale": 1.0,
    }
    out = model(overwritable(inputs["a"]), inputs["b"], inputs["gate_scale"], inputs["out_scale"])
    upstream = [
        torch.full((1, 1), -0.189680517, dtype=torch.float32).to(device),
    ]
    grads = torch.autograd.grad([out], [inputs["a"]], upstream, materialize_grads=True, retain_graph=True)
    upstream = [
        torch.full((1, 1), -0.189680517, dtype=torch.float32).to(device),
    ]
    grads = torch.autograd.grad([out], [inputs["a"]], upstream, materialize_grads=True)
    expected = torch.full((1, 1), -0.00312558042, dtype=torch.float64)
    bound = 9.04e-08
    check("grad(a)", grads[0], expected, bound)


reproduce()
print("The checks in this script pass.")
