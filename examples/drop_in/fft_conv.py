import kernels


class ModelNew(kernels.FftConv):
    """`ModelNew(channels, seq_len)`, with the same parameters as `Model`."""
