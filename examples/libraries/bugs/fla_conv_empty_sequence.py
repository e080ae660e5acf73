# Exported by warpcheck. Run it from the repository's root. It raises while the fault is there.

import sys
from pathlib import Path

import torch

root = Path.cwd()
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False


sys.path[:0] = [str(root), str(root / "examples/libraries")]
from fla.modules.causal_conv1d import causal_conv1d as kernel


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
        "x": torch.full((1, 1, 1), 0.954697251, dtype=torch.float32).to(device),
        "weight": torch.full((1, 1), -0.935785532, dtype=torch.float32).to(device),
        "bias": torch.full((1,), 0.212280422, dtype=torch.float32).to(device),
        "residual": torch.full((1, 1, 1), -1.59317219, dtype=torch.float32).to(device),
        "initial_state": torch.tensor([1.17602587, 0.515227497], dtype=torch.float32)
        .reshape((2, 1, 1))
        .to(device)
        .requires_grad_(),
        "output_final_state": True,
        "activation": None,
        "cu_seqlens": torch.tensor([0, 0, 1], dtype=torch.int64).to(device),
    }
    out = model(
        inputs["x"],
        inputs["weight"],
        inputs["bias"],
        inputs["residual"],
        inputs["initial_state"],
        **{
            "output_final_state": inputs["output_final_state"],
            "activation": inputs["activation"],
            "cu_seqlens": inputs["cu_seqlens"],
        },
    )
    upstream = [
        torch.full((1, 1, 1), 0.134603813, dtype=torch.float32).to(device),
        torch.tensor([1.81493258, -0.160783112], dtype=torch.float32).reshape((2, 1, 1)).to(device),
    ]
    grads = torch.autograd.grad([out[0], out[1]], [inputs["initial_state"]], upstream, materialize_grads=True)
    expected = torch.tensor([1.81493258, 0.0], dtype=torch.float64).reshape((2, 1, 1))
    bound = 1.81e-05
    check("grad(initial_state)", grads[0], expected, bound)


reproduce()
print("The checks in this script pass.")
