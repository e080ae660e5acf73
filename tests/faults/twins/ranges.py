"""Value ranges, and races."""

from functools import partial

from twin_kernels import over_rows, twins

import warpcheck as wc

matrix = partial(wc.Space, dims={"rows": 16, "cols": 64}, inputs={"x": wc.tensor("rows cols")})
softmax = partial(twins(lambda x: x.softmax(1), matrix()), partial(over_rows, "softmax"))
variance = partial(twins(lambda x: x.var(1, correction=0), matrix()), partial(over_rows, "variance"))
row_sum = partial(twins(lambda x: x.sum(1), matrix()), partial(over_rows, "row_sum"))


def _rms(x):
    return (x.float().square().mean(1) + 1).sqrt().to(x.dtype)


rms = partial(twins(_rms, matrix(dtypes=["float32", "float16"])), partial(over_rows, "rms"))

right_softmax = softmax()
no_maximum = softmax(fault="no maximum")
maximum_from_zero = softmax(fault="maximum from zero")
right_variance = variance()
one_pass_variance = variance(fault="one pass")
right_rms = rms()
squares_in_half = rms(fault="squares in half")
right_sum = row_sum()
no_barrier = row_sum(fault="no barrier")
clears_too_soon = row_sum(fault="clears too soon")
loses_updates = row_sum(fault="loses updates")
