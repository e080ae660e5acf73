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
names = runpy.run_path(str(root / "examples/libraries/fla_recurrent_gsa.py"), names)
kernel = names["fla_recurrent_gsa"].kernel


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
        "q": torch.tensor([1.09039962, 1.91206217], dtype=torch.float32).reshape((1, 2, 1, 1)).to(device),
        "k": torch.tensor([-1.20352364, -0.952924728], dtype=torch.float32).reshape((1, 2, 1, 1)).to(device),
        "v": torch.tensor([0.0414428152, -0.419100076], dtype=torch.float32).reshape((1, 2, 1, 1)).to(device),
        "s": torch.tensor([-1.7189486, 1.44881999], dtype=torch.float32).reshape((1, 2, 1, 1)).to(device),
        "g": None,
        "reverse": True,
    }
    with torch.no_grad():
        out = model(*inputs.values())
    expected = torch.tensor([-0.400495605, -0.419100076], dtype=torch.float64).reshape((1, 2, 1, 1))
    bound = 4.98e-06
    check("out", out, expected, bound)


reproduce()
print("The checks in this script pass.")
