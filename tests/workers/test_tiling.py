import torch

from warpcheck.probes.job import Tiling
from warpcheck.workers.tiling import folded, repeated

BLOCK = torch.arange(12.0).view(2, 3, 2)
TILING = Tiling(size=11, block=3, axes={"out": 1})


def test_a_repeated_block_folds_back_into_itself():
    huge = repeated(BLOCK, 1, 11, torch.device("cpu"))
    assert torch.equal(huge, BLOCK[:, torch.arange(11) % 3])
    assert all(torch.equal(ends["out"], BLOCK) for ends in folded({"out": huge}, TILING))


def test_one_wrong_element_in_any_repeat_survives_the_fold():
    for place in range(11):
        for wrong in (-99.0, 99.0, torch.nan):
            huge = repeated(BLOCK, 1, 11, torch.device("cpu"))
            huge[1, place, 0] = wrong
            assert not all(torch.equal(ends["out"], BLOCK) for ends in folded({"out": huge}, TILING))
