"""A causal convolution whose filter depends on each step's input. Needs `fla-core`."""

from fla.modules.dynamic_conv import dynamic_conv1d
from fla.modules.dynamic_conv.naive import naive_dynamic_conv1d

import warpcheck as wc
from examples.libraries.common.recurrences import ALL_DTYPES, dense_and_ragged

inputs = {
    "x": wc.tensor("B T D", grad=True),
    "h": wc.tensor("B T D", grad=True, optional=True),
    "w1": wc.tensor("R D", grad=True),
    "w2": wc.tensor("D*W R", grad=True),
    "bias": wc.tensor("D*W", grad=True),
}
keywords = {
    "initial_state": wc.tensor("N D W", grad=True, optional=True),
    "output_final_state": True,
    "activation": wc.choice(None, "silu"),
}
dims = {"T": 64, "D": 32, "W": 4, "R": wc.dim(16, min=16, max=128)}
space = dense_and_ragged(dims, inputs, keywords, dtypes=ALL_DTYPES)
fla_dynamic_conv = wc.Target(reference=naive_dynamic_conv1d, kernel=dynamic_conv1d, space=space)
