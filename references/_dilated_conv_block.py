from torch import Tensor, nn


class DilatedConvBlock(nn.Module):
    """LayerNorm over each whole sample of (batch, channels, seq_len), GELU, convolution and residual."""

    def __init__(self, channels: int, seq_len: int, kernel_size: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm([channels, seq_len])
        self.conv = nn.Conv1d(channels, channels, kernel_size, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(nn.functional.gelu(self.norm(x)))
