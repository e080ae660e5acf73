# Exported by warpcheck. Run it from the repository's root. It raises while the fault is there.

import sys
from pathlib import Path

import torch

root = Path.cwd()
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False


sys.path[:0] = [str(root), str(root / "examples/libraries")]
from fla.ops.gated_oja_rule import fused_recurrent_gated_oja_rule as kernel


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
        "q": torch.full((1, 1, 1, 1), 1.80810213, dtype=torch.float32).to(device),
        "k": torch.full((1, 1, 1, 1), -0.4735374, dtype=torch.float32).to(device),
        "v": torch.full((1, 1, 1, 1), -1.0, dtype=torch.float32).to(device),
        "gv": torch.full((1, 1, 1, 1), -0.4236446, dtype=torch.float32).to(device),
        "beta": torch.full((1, 1, 1), 0.287160248, dtype=torch.float32).to(device),
        "use_qk_l2norm_in_kernel": False,
        "initial_state": torch.full((1, 1, 1, 1), 1.881698, dtype=torch.float32).to(device),
        "output_final_state": True,
    }
    with torch.no_grad():
        out = model(
            inputs["q"],
            **{
                "k": inputs["k"],
                "v": inputs["v"],
                "gv": inputs["gv"],
                "beta": inputs["beta"],
                "use_qk_l2norm_in_kernel": inputs["use_qk_l2norm_in_kernel"],
                "initial_state": inputs["initial_state"],
                "output_final_state": inputs["output_final_state"],
            },
        )
    expected = torch.full((1, 1, 1, 1), 1.8336037, dtype=torch.float64)
    bound = 4.54e-05
    check("out[0]", out[0], expected, bound)


reproduce()
print("The checks in this script pass.")
