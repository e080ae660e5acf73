"""causal-conv1d 1.7.0: the backward pass reads past the final states' gradient, for a short sequence.

Expected: no invalid read.
Actual: reads for channels that do not exist (causal_conv1d_bwd.cu:567). Their values are dropped, so run:

    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 python causal_conv_short_backward.py
"""

import torch
from causal_conv1d import causal_conv1d_fn

CHANNELS, WIDTH = 8, 4

for length in (3, 2):  # The first is the control.
    x = torch.ones(1, length, CHANNELS, device="cuda").mT
    state = torch.ones(1, WIDTH - 1, CHANNELS, device="cuda").mT.requires_grad_()
    weight = torch.ones(CHANNELS, WIDTH, device="cuda")
    out, final = causal_conv1d_fn(x, weight, initial_states=state, return_final_states=True)
    print(f"length {length}", flush=True)
    upstream = [torch.ones_like(out), torch.ones(final.shape, device="cuda")]
    print(torch.autograd.grad([out, final], state, upstream)[0][0, 0])
