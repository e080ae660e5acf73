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
        "q": torch.tensor(
            [
                1.52403569,
                0.352890193,
                0.711982131,
                0.781639457,
                -1.33803821,
                -0.693813086,
                -1.59422278,
                -0.514072001,
            ],
            dtype=torch.float32,
        )
        .reshape((2, 1, 2, 2))
        .to(device),
        "k": place(
            torch.tensor(
                [
                    -1.04578936,
                    1.8175081,
                    -0.557456076,
                    -0.943840384,
                    -0.661383748,
                    -0.711190879,
                    -0.530971825,
                    1.02469087,
                ],
                dtype=torch.float32,
            ).reshape((2, 1, 2, 2)),
            strides=(4, 2, 2, 1),
        ),
        "angles": torch.full((1, 1, 1), -2.31088114, dtype=torch.float32).to(device),
    }
    with torch.no_grad():
        out = model(*inputs.values())
    expected = torch.tensor(
        [
            2.04729727,
            -0.453414815,
            -0.321021665,
            1.04811118,
            -0.0791469435,
            0.967965232,
            1.11470452,
            -0.298925206,
        ],
        dtype=torch.float64,
    ).reshape((2, 1, 2, 2))
    bound = 4.39e-05
    check("out[1]", out[1], expected, bound)


reproduce()
print("The checks in this script pass.")
