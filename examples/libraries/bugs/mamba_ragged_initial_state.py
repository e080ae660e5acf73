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
names = runpy.run_path(str(root / "examples/libraries/mamba_chunk_scan.py"), names)
kernel = names["mamba_ragged_states"].kernel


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
        "x": torch.tensor([-0.486, -0.691, -0.439, -1.58, -0.82, -0.186, 0.219, -0.578], dtype=torch.bfloat16)
        .reshape((1, 8, 1, 1))
        .to(device),
        "dt": torch.tensor([0.691, 0.215, 0.457, 0.73, 0.0747, 0.221, 0.227, 0.668], dtype=torch.bfloat16)
        .reshape((1, 8, 1))
        .to(device),
        "a": torch.full((1,), -3.23565054, dtype=torch.float32).to(device),
        "b": torch.tensor(
            [
                0.23047,
                0.69922,
                -0.4043,
                0.84766,
                -0.047363,
                -0.14453,
                -1.125,
                0.18848,
                -0.36719,
                0.84375,
                -0.77344,
                0.35547,
                -0.70703,
                -0.62891,
                -1.2109,
                0.79297,
                0.94922,
                1.4219,
                -0.35742,
                0.0625,
                0.69922,
                0.87109,
                0.46289,
                -1.4688,
            ],
            dtype=torch.bfloat16,
        )
        .reshape((1, 8, 1, 3))
        .to(device),
        "c": torch.tensor(
            [
                -0.17285,
                0.46875,
                -0.77344,
                1.6328,
                1.4922,
                1.6328,
                -0.4043,
                -0.59375,
                -0.61328,
                0.91797,
                -0.53125,
                -0.45508,
                0.26758,
                1.0391,
                -0.14844,
                0.42188,
                0.22949,
                -1.6328,
                0.29492,
                1.2969,
                -1.2188,
                -1.5234,
                0.32031,
                1.0781,
            ],
            dtype=torch.bfloat16,
        )
        .reshape((1, 8, 1, 3))
        .to(device),
        "chunk": 64,
        "state": torch.tensor([1.5547, -0.72266, -1.6875], dtype=torch.bfloat16)
        .reshape((1, 1, 1, 3))
        .to(device),
        "ends": torch.tensor([0, 1, 4, 8], dtype=torch.int32).to(device),
    }
    with torch.no_grad():
        out = model(*inputs.values())
    expected = torch.tensor(
        [
            0.088487059,
            -0.31226507,
            -0.0442166868,
            -0.954091814,
            0.888185604,
            -0.402375066,
            -0.339052892,
            -0.179504138,
            0.569966209,
        ],
        dtype=torch.float64,
    ).reshape((3, 1, 1, 3))
    bound = torch.tensor(
        [0.0637, 0.067, 0.0606, 0.11, 0.123, 0.0745, 0.0626, 0.0628, 0.0636], dtype=torch.float64
    ).reshape((3, 1, 1, 3))
    check("out[1]", out[1], expected, bound)


reproduce()
print("The checks in this script pass.")
