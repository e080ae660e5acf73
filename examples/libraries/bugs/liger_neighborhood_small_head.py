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
names = runpy.run_path(str(root / "examples/libraries/liger_neighborhood_attention.py"), names)
kernel = names["liger_neighborhood_attention"].kernel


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
        "q": torch.full((1, 1, 1, 1), -0.770542264, dtype=torch.float32).to(device).requires_grad_(),
        "k": torch.full((1, 1, 1, 1), 0.0691321, dtype=torch.float32).to(device),
        "v": torch.full((1, 1, 1, 1), -0.31364578, dtype=torch.float32).to(device),
        "window": 7,
        "dilation": 1,
    }
    out = model(*inputs.values())
    upstream = [
        torch.full((1, 1, 1, 1), 1.76095378, dtype=torch.float32).to(device),
    ]
    grads = torch.autograd.grad([out], [inputs["q"]], upstream, materialize_grads=True)
    torch.ones(1, device=device).add(1)  # This raises a launch error that was left unchecked.
    expected = torch.full((1, 1, 1, 1), -0.31364578, dtype=torch.float64)
    bound = 0.00331
    check("out", out, expected, bound)
    expected = torch.full((1, 1, 1, 1), 0.0, dtype=torch.float64)
    bound = 8.53e-05
    check("grad(q)", grads[0], expected, bound)


reproduce()
print("The checks in this script pass.")
