"""mamba-ssm 2.3.2.post1: `selective_state_update` ignores the stride of `state_batch_indices`.

Expected: the indices [0, 2], a column of a table, update rows 0 and 2 of the cache.
Actual: rows 0 and 1 are updated.
"""

import torch
from mamba_ssm.ops.triton.selective_state_update import selective_state_update

x = dt = B = C = torch.ones(2, 1, device="cuda")
A, zeros = -torch.ones(1, 1, device="cuda"), torch.zeros(1, device="cuda")
column = torch.tensor([[0, 1], [2, 3]], dtype=torch.int32, device="cuda")[:, 0]


def updated_cache(rows: torch.Tensor) -> torch.Tensor:
    cache = torch.zeros(4, 1, 1, device="cuda")
    selective_state_update(cache, x, dt, A, B, C, D=zeros, dt_bias=zeros, state_batch_indices=rows)
    return cache.flatten()


expected = torch.zeros(4, device="cuda")
expected[column] = (dt * B * x).flatten()
control = updated_cache(column.contiguous())
torch.testing.assert_close(control, expected, msg="The control, with contiguous indices, failed")

actual = updated_cache(column)
print(f"expected {expected}\nactual   {actual}")
torch.testing.assert_close(actual, expected)
