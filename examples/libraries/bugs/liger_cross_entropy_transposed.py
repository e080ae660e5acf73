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
names = runpy.run_path(str(root / "examples/libraries/liger_cross_entropy.py"), names)
kernel = names["liger_cross_entropy"].kernel


def place(values, strides, offset=0):
    """`values` with these strides. The gaps between them are full of 0xFF, which as a float is NaN."""
    extent = offset + 1 + sum((size - 1) * stride for size, stride in zip(values.shape, strides))
    storage = torch.full((extent * values.itemsize,), 0xFF, dtype=torch.uint8, device=device)
    tensor = storage.view(values.dtype).as_strided(values.shape, strides, offset).detach()
    rows = slice(1) if strides and strides[0] == 0 else ...
    tensor[rows].copy_(values[rows])
    return tensor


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
        "logits": place(
            torch.tensor([0.448574752, -0.125999764, 0.616869926, -1.07370102], dtype=torch.float32).reshape(
                (2, 2)
            ),
            strides=(1, 2),
        ).requires_grad_(),
        "target": torch.full((2,), 0, dtype=torch.int64).to(device),
        "weight": torch.tensor([1.10949218, 2.95497036], dtype=torch.float32).to(device),
        "smoothing": 0.0,
        "reduction": "sum",
        "cap": None,
    }
    out = model(
        overwritable(inputs["logits"]),
        inputs["target"],
        inputs["weight"],
        inputs["smoothing"],
        inputs["reduction"],
        inputs["cap"],
    )
    upstream = [
        torch.full((), 0.8399415, dtype=torch.float32).to(device),
    ]
    grads = torch.autograd.grad([out], [inputs["logits"]], upstream, materialize_grads=True)
    expected = torch.tensor(
        [-0.335656632, 0.335656632, -0.145098875, 0.145098875], dtype=torch.float64
    ).reshape((2, 2))
    bound = 5.59e-06
    check("grad(logits)", grads[0], expected, bound)


reproduce()
print("The checks in this script pass.")
