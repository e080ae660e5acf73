import torch
from torch import Tensor


def gated_delta_attention(q: Tensor, k: Tensor, v: Tensor, gate: Tensor) -> Tensor:
    """Linear attention over (batch, seq_len, heads, head_dim), whose memory decays by value channel."""
    batch, _, heads, width = q.shape
    memory = q.new_zeros(batch, heads, width, width)
    answers = []
    for query, key, value, decay in zip(q.unbind(1), k.unbind(1), v.unbind(1), gate.unbind(1), strict=True):
        memory = memory * decay[..., None, :] + key[..., :, None] * value[..., None, :]
        answers.append((query[..., :, None] * memory).sum(-2))
    return torch.stack(answers, dim=1)
