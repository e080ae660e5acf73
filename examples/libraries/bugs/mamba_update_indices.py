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


def place(values, strides, offset=0):
    """`values` with these strides. The gaps between them are full of 0xFF, which as a float is NaN."""
    extent = offset + 1 + sum((size - 1) * stride for size, stride in zip(values.shape, strides))
    storage = torch.full((extent * values.itemsize,), 0xFF, dtype=torch.uint8, device=device)
    tensor = storage.view(values.dtype).as_strided(values.shape, strides, offset).detach()
    rows = slice(1) if strides and strides[0] == 0 else ...
    tensor[rows].copy_(values[rows])
    return tensor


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
        "cache": torch.tensor([-0.7824193, -0.5646875, 0.739732], dtype=torch.float32)
        .reshape((3, 1, 1, 1))
        .to(device),
        "x": torch.tensor([-0.247137621, -0.0826163888], dtype=torch.float32).reshape((2, 1, 1)).to(device),
        "dt": torch.tensor([-0.381838411, 1.07772231], dtype=torch.float32).reshape((2, 1, 1)).to(device),
        "a": torch.full((1, 1, 1), -0.732278, dtype=torch.float32).to(device),
        "b": torch.tensor([1.52657318, 0.02246847], dtype=torch.float32).reshape((2, 1, 1)).to(device),
        "c": torch.tensor([1.64944017, 0.579737067], dtype=torch.float32).reshape((2, 1, 1)).to(device),
        "d": torch.full((1, 1), -0.2536708, dtype=torch.float32).to(device),
        "z": torch.tensor([-1.74211431, -0.188800305], dtype=torch.float32).reshape((2, 1, 1)).to(device),
        "dt_bias": torch.full((1, 1), 1.30432534, dtype=torch.float32).to(device),
        "dt_softplus": True,
        "rows": place(torch.tensor([0, 2], dtype=torch.int32), strides=(2,)),
    }
    with torch.no_grad():
        out = model(*inputs.values())
    expected = torch.tensor([0.32031836, -0.00757248149], dtype=torch.float64).reshape((2, 1, 1))
    bound = 1.3e-05
    check("out", out, expected, bound)


reproduce()
print("The checks in this script pass.")
