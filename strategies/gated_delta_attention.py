import torch

import warpcheck as wc

SHAPE = "batch_size seq_len num_heads head_dim"

space = wc.Space(
    dims={"batch_size": 2, "seq_len": 128, "num_heads": 4, "head_dim": wc.dim(24, max=128)},
    inputs={
        "q": wc.tensor(SHAPE),
        "k": wc.tensor(SHAPE),
        "v": wc.tensor(SHAPE),
        "gate": wc.tensor(SHAPE, values=wc.values.gate()),
    },
    dtypes=[torch.float32, torch.float16, torch.bfloat16],
)
