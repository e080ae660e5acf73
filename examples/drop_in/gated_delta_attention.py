import torch
from torch import Tensor

import kernels


class ModelNew(torch.nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor, gate: Tensor) -> Tensor:
        return kernels.gated_delta_attention(q, k, v, gate)
