import pytest
import torch
from torch.nn import functional

from warpcheck.model.budget import Cost
from warpcheck.oracle.watch import TooCostly, Watch


def ones(*shape):
    return torch.ones(shape, device="meta")


@pytest.mark.parametrize(
    "operation",
    [
        lambda n: functional.conv_transpose3d(ones(1, 2, 4, 4, 4), ones(2, 2, 3, 3, 3), stride=n),
        lambda n: functional.conv3d(ones(1, 2, 4, 4, 4), ones(2, 2, 3, 3, 3), None, 1, n),
        lambda n: functional.max_pool2d(ones(1, 1, 2 * n, 2 * n), n, 1),
        lambda n: functional.avg_pool2d(ones(1, 1, 2 * n, 2 * n), n, stride=1),
        lambda n: ones(n, n, 1) @ ones(1, n),
        lambda n: ones(1, 1).exp().new_zeros(n, n, n, n),
        lambda n: ones(1, 1).exp().new_full((n, n, n, n), 0.5),
        lambda n: functional.linear(ones(n, n * n), ones(n, n * n)),
    ],
)
def test_one_costly_call_is_stopped_before_it_runs(operation):
    with Watch(Cost(elements=10**7), promote=False):
        operation(2)
    watch = Watch(Cost(elements=10**7), promote=False)
    with pytest.raises(TooCostly), watch:
        operation(300)
    # Only the calls that made its arguments were counted.
    assert watch.operations <= 2
