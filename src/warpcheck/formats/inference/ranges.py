"""Learns which inputs only make sense within the range that `get_inputs` draws, as a probability does."""

from collections.abc import Mapping
from typing import Any

import torch

from warpcheck.formats.inference.contents import Contents
from warpcheck.formats.inference.dry_runs import DryRunner

_WIDER = 3


def narrowed(
    contents: Mapping[int, Contents], small: Mapping[str, int], runner: DryRunner
) -> dict[int, Contents]:
    """The inputs for which the reference raises, or gives NaN, outside their range, with their domains."""

    def survives(positions: list[int], *, negative: bool) -> bool:
        def widen(inputs: list[Any]) -> list[Any]:
            return [_widened(x, contents[i], negative) if i in positions else x for i, x in enumerate(inputs)]

        run = runner.with_values(small, widen)
        return run.accepted is None or bool(run.finite)

    plain = [i for i, each in contents.items() if each.kind == "uniform" and each.transform is None]
    if not plain or not runner.at(small).finite or survives(plain, negative=True):
        return {}
    found = {}
    for position in plain:
        if not survives([position], negative=True):
            stays_positive = contents[position].numbers[0] == 0 and survives([position], negative=False)
            found[position] = (
                Contents("positive") if stays_positive else Contents("interval", contents[position].numbers)
            )
    return found


def _widened(tensor: torch.Tensor, contents: Contents, negative: bool) -> torch.Tensor:
    low, high = contents.numbers
    return (tensor - (low + high) / 2) * 2 * _WIDER if negative else tensor * _WIDER
