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
kernel = names["mamba_chunk_scan"].kernel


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
        "x": torch.full((1, 1, 1, 1), 1.96, dtype=torch.bfloat16).to(device).requires_grad_(),
        "dt": torch.full((1, 1, 1), 0.447, dtype=torch.bfloat16).to(device),
        "a": torch.full((1,), -8.142213, dtype=torch.float32).to(device),
        "b": torch.full((1, 1, 1, 1), -0.00525, dtype=torch.bfloat16).to(device),
        "c": torch.full((1, 1, 1, 1), -0.836, dtype=torch.bfloat16).to(device),
        "chunk": 64,
        "d": place(torch.full((1,), -2.859229, dtype=torch.float32), strides=(2,)),
        "z": torch.full((1, 1, 1, 1), -1.23, dtype=torch.bfloat16).to(device),
        "state": torch.full((1, 1, 1, 1), 0.516, dtype=torch.bfloat16).to(device),
    }
    out = model(*inputs.values())
    upstream = [
        torch.full((1, 1, 1, 1), -0.582, dtype=torch.bfloat16).to(device),
        torch.full((1, 1, 1, 1), 0.212890625, dtype=torch.float32).to(device),
    ]
    grads = torch.autograd.grad([out[0], out[1]], [inputs["x"]], upstream, materialize_grads=True)
    torch.ones(1, device=device).add(1)  # This raises a launch error that was left unchecked.
    expected = torch.full((1, 1, 1, 1), 1.56167478, dtype=torch.float64)
    bound = 0.25
    check("out[0]", out[0], expected, bound)
    expected = torch.full((1, 1, 1, 1), 0.00890923299, dtype=torch.float64)
    bound = 0.0138
    check("out[1]", out[1], expected, bound)
    expected = torch.full((1, 1, 1, 1), -0.463092164, dtype=torch.float64)
    bound = 0.0795
    check("grad(x)", grads[0], expected, bound)


reproduce()
print("The checks in this script pass.")
