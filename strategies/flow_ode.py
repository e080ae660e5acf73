import torch

import warpcheck as wc

space = wc.Space(
    dims={"batch_size": 8, "dim": wc.dim(64, max=256), "num_steps": 32},
    init=["dim", "num_steps"],
    inputs={"x0": wc.tensor("batch_size dim")},
    dtypes=[torch.float32, torch.float16, torch.bfloat16],
)
