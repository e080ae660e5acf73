"""mamba-ssm 2.3.2.post1: the chunk scan's varlen state omits `initial_states` within the first chunk.

Expected: with x = 0, the first sequence ends in its decayed initial state, whatever its length.
Actual: so it does if it is longer than a chunk. If not, it ends in 0.
"""

import torch
from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined

CHUNK, TOKENS = 64, 128
x = torch.zeros(1, TOKENS, 1, 16, dtype=torch.bfloat16, device="cuda")
B = C = torch.ones_like(x)
dt, A = torch.full((1, TOKENS, 1), 0.01, device="cuda"), -torch.ones(1, device="cuda")
initial = torch.ones(1, 1, 16, 16, dtype=torch.bfloat16, device="cuda")

for length in (CHUNK + 1, CHUNK):  # The first is the control.
    packing = {
        "seq_idx": (torch.arange(TOKENS, device="cuda") >= length).int()[None],
        "cu_seqlens": torch.tensor([0, length, TOKENS], dtype=torch.int32, device="cuda"),
    }
    _, states = mamba_chunk_scan_combined(
        x, dt, A, B, C, CHUNK, initial_states=initial, return_varlen_states=True, **packing
    )
    expected, actual = initial[0] * (dt[0, :length].sum() * A).exp(), states[0].float()
    print(f"length {length}\nexpected {expected[0, 0, :4]}\nactual   {actual[0, 0, :4]}")
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)
