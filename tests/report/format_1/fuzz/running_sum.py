import torch

import warpcheck as wc


def in_chunks(x):
    """The fault: no sum is carried from one chunk to the next."""
    return torch.cat([chunk.cumsum(1) for chunk in x.split(16, dim=1)], dim=1)


running_sum = wc.Target(
    reference=lambda x: x.cumsum(1),
    kernel=in_chunks,
    space=wc.Space(dims={"batch": 2, "seq_len": 40}, inputs={"x": wc.tensor("batch seq_len")}),
    waive={"launch-count": "it is plain PyTorch"},
)
