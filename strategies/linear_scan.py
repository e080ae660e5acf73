import torch

import warpcheck as wc

space = wc.Space(
    dims={"batch_size": 32, "seq_len": 4096, "d_model": 256},
    inputs={
        "a": wc.tensor("batch_size seq_len d_model", values=wc.values.gate(), grad=True),
        "b": wc.tensor("batch_size seq_len d_model", grad=True),
    },
    dtypes=[torch.float32, torch.float16, torch.bfloat16],
)
