"""The operators in plain PyTorch: what the kernels must compute."""

from references._dilated_conv_block import DilatedConvBlock
from references._fft_conv import FftConv
from references._flow_ode import FlowOde
from references._gated_delta_attention import gated_delta_attention
from references._linear_scan import linear_scan

__all__ = ["DilatedConvBlock", "FftConv", "FlowOde", "gated_delta_attention", "linear_scan"]
