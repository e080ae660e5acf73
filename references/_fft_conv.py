import torch
from torch import Tensor, nn


class FftConv(nn.Module):
    """Causal convolution of (batch, channels, seq_len), with a filter of the same length for each channel."""

    def __init__(self, channels: int, seq_len: int) -> None:
        super().__init__()
        self.filter = nn.Parameter(torch.randn(channels, seq_len))

    def forward(self, x: Tensor) -> Tensor:
        length = self.filter.shape[-1]
        # PyTorch has no 16-bit FFT of every length.
        wide = torch.promote_types(x.dtype, torch.float32)
        signal, response = (torch.fft.rfft(part.to(wide), n=2 * length) for part in (x, self.filter))
        return torch.fft.irfft(signal * response, n=2 * length)[..., :length].to(x.dtype)
