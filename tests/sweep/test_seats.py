from warpcheck.apps.sweep.machine import gpu_seats
from warpcheck.execution.workers.child import GIB


def test_a_gpu_takes_as_many_checks_as_its_memory_allows():
    assert [len(gpu_seats([size * GIB], None)) for size in (4, 24, 79, 140)] == [1, 5, 16, 16]


def test_few_jobs_are_spread_over_the_gpus():
    assert gpu_seats([10 * GIB, 16 * GIB], None) == [0, 1, 0, 1, 1]
    assert gpu_seats([10 * GIB, 16 * GIB], 1) == [0, 1]
