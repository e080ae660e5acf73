# Exported by warpcheck. Run it from the repository's root. It raises while the fault is there.

import sys
from pathlib import Path

import torch

root = Path.cwd()
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False


sys.path[:0] = [str(root), str(root / "examples/libraries")]
from fla.ops import fused_recurrent_delta_rule as kernel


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
        "q": torch.tensor([1.13319194, -0.455184668], dtype=torch.float32).reshape((1, 1, 1, 2)).to(device),
        "k": torch.tensor([-0.467722774, -0.883875251], dtype=torch.float32).reshape((1, 1, 1, 2)).to(device),
        "v": torch.tensor([-0.381934822, -2.243613], dtype=torch.float32).reshape((1, 1, 1, 2)).to(device),
        "beta": torch.full((1, 1, 1), 0.6318505, dtype=torch.float32).to(device),
        "initial_state": place(
            torch.tensor([0.283700764, -0.71668905, 0.695721149, -0.913506508], dtype=torch.float32).reshape(
                (1, 1, 2, 2)
            ),
            strides=(4, 4, 1, 2),
        ).requires_grad_(),
        "output_final_state": True,
    }
    out = model(
        inputs["q"],
        **{
            "k": inputs["k"],
            "v": inputs["v"],
            "beta": inputs["beta"],
            "initial_state": inputs["initial_state"],
            "output_final_state": inputs["output_final_state"],
        },
    )
    upstream = [
        torch.tensor([-0.467836708, -1.34158957], dtype=torch.float32).reshape((1, 1, 1, 2)).to(device),
        torch.tensor([-2.45468283, 0.8303321, -0.821350455, 1.96178758], dtype=torch.float32)
        .reshape((1, 1, 2, 2))
        .to(device),
    ]
    grads = torch.autograd.grad([out[0], out[1]], [inputs["initial_state"]], upstream, materialize_grads=True)
    expected = torch.tensor(
        [-2.26322156, -0.836084942, 0.399452667, 1.27597026], dtype=torch.float64
    ).reshape((1, 1, 2, 2))
    bound = 2.17e-05
    check("grad(initial_state)", grads[0], expected, bound)


reproduce()
print("The checks in this script pass.")
