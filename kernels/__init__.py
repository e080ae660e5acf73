"""The operators in CUDA. Each takes the same arguments as its namesake in `references`."""

from kernels._dilated_conv_block import DilatedConvBlock
from kernels._fft_conv import FftConv
from kernels._flow_ode import FlowOde
from kernels._gated_delta_attention import gated_delta_attention
from kernels._linear_scan import linear_scan

__all__ = ["DilatedConvBlock", "FftConv", "FlowOde", "gated_delta_attention", "linear_scan"]
