import torch

import warpcheck as wc

space = wc.Space(
    dims={"batch_size": 16, "channels": 256, "seq_len": 8192},
    init=["channels", "seq_len"],
    inputs={"x": wc.tensor("batch_size channels seq_len", grad=True)},
    dtypes=[torch.float32, torch.float16, torch.bfloat16],
    weight_grads=True,
)
