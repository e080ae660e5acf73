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
names = runpy.run_path(str(root / "examples/libraries/liger_llama4_rope.py"), names)
kernel = names["liger_llama4_rope"].kernel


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
        "q": torch.tensor([0.380030632, 0.483943582, -0.465912968, 0.0184022747], dtype=torch.float32)
        .reshape((2, 1, 1, 2))
        .to(device),
        "k": torch.tensor([-0.815150499, -0.124422304, 0.387935251, -1.17391407], dtype=torch.float32)
        .reshape((2, 1, 1, 2))
        .to(device),
        "angles": torch.tensor([-1.55700374, 0.481269687], dtype=torch.float32).reshape((2, 1, 1)).to(device),
    }
    with torch.no_grad():
        out = model(*inputs.values())
    expected = torch.tensor(
        [0.489138991, -0.373319861, -0.421507437, -0.199361525], dtype=torch.float64
    ).reshape((2, 1, 1, 2))
    bound = 1.01e-05
    check("out[0]", out[0], expected, bound)


reproduce()
print("The checks in this script pass.")
