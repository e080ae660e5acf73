import torch

import warpcheck as wc

space = wc.Space(
    # The sizes of real use. Every size from 1 up is promised too, unless `wc.dim` sets limits.
    dims={"rows": 64, "width": 768},
    inputs={"x": wc.tensor("rows width"), "weight": wc.tensor("width")},
    dtypes=[torch.float32],
)
