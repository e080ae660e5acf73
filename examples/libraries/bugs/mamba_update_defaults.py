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
names = runpy.run_path(str(root / "examples/libraries/mamba_state_update.py"), names)
kernel = names["mamba_state_update"].kernel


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
        "cache": torch.tensor([0.147836164, 1.65888762], dtype=torch.float32)
        .reshape((2, 1, 1, 1))
        .to(device),
        "x": torch.full((1, 1, 1), -0.0384292081, dtype=torch.float32).to(device),
        "dt": torch.full((1, 1, 1), 0.8212334, dtype=torch.float32).to(device),
        "a": torch.full((1, 1, 1), -0.446522981, dtype=torch.float32).to(device),
        "b": torch.full((1, 1, 1), -1.35905766, dtype=torch.float32).to(device),
        "c": torch.full((1, 1, 1), 0.241807267, dtype=torch.float32).to(device),
        "d": None,
        "z": torch.full((1, 1, 1), -0.171333671, dtype=torch.float32).to(device),
        "dt_bias": torch.full((1, 1), 0.3049217, dtype=torch.float32).to(device),
        "dt_softplus": True,
        "rows": torch.full((1,), 0, dtype=torch.int32).to(device),
    }
    with torch.no_grad():
        out = model(*inputs.values())
    torch.ones(1, device=device).add(1)  # This raises a launch error that was left unchecked.
    expected = torch.full((1, 1, 1), -0.00288636562, dtype=torch.float64)
    bound = 4.87e-08
    check("out", out, expected, bound)
    expected = torch.tensor([0.152358105, 1.65888762], dtype=torch.float64).reshape((2, 1, 1, 1))
    bound = 1.47e-05
    check("inputs['cache']", inputs["cache"], expected, bound)


reproduce()
print("The checks in this script pass.")
