"""The operators in CUDA. Each takes the same arguments as its namesake in `references`."""

from kernels._linear_scan import linear_scan

__all__ = ["linear_scan"]
