import kernels


class ModelNew(kernels.FlowOde):
    """`ModelNew(dim, num_steps)`, with the same parameters as `Model`."""
