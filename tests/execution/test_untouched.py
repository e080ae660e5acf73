import pytest
import torch

from warpcheck.execution.workers.untouched import Untouched


def symptom_of(write):
    wide = torch.zeros(3, 4, dtype=torch.float64)
    given = {
        "mask": torch.ones(3, dtype=torch.bool),
        "n": 2,
        "x": wide[:, :2],
        "w": torch.full((5,), torch.nan),
    }
    untouched = Untouched()
    untouched.remember(given)
    write(given, wide)
    untouched.look_again()
    # A later call that writes nothing must not wipe out the first one's.
    untouched.settle()
    untouched.remember(given)
    untouched.look_again()
    return (symptom := untouched.symptom()) and symptom.message


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda given, wide: None, None),
        (lambda given, wide: wide[1].fill_(1), "the call changed 2 of 6 elements of `x`"),
        (lambda given, wide: wide[:, 3].fill_(1), "the call wrote between the elements of `x`"),
        (lambda given, wide: given["w"][4:].zero_(), "the call changed 1 of 5 elements of `w`"),
    ],
)
def test_a_write_is_named(write, message):
    assert symptom_of(write) == message
