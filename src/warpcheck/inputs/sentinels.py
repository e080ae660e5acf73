"""Special values that only some references accept. Each is written over a tensor's usual values."""

from collections.abc import Mapping
from typing import Any

import torch

from warpcheck.inputs.noise import Noise
from warpcheck.model.parts import Domain

PADDING = {"padding-nan": "NaN", "padding-inf": "Inf", "padding-huge": "huge values"}
"""For the elements on which no output depends."""
MASKS = {"masked": "-inf in places", "masked-row": "a row of -inf"}
INDICES = {"index-minus-1": -1, "index-minus-100": -100}
EMPTY = "one-empty"
WORDS = {
    **{name: f"{words} where no output depends on it" for name, words in PADDING.items()},
    **{name: f"{words}, which the reference tests for" for name, words in MASKS.items()},
    **{name: f"an index of {index}, which the reference tests for" for name, index in INDICES.items()},
    EMPTY: "an empty sequence",
}
_HUGE = 1e30
_SHARE = 0.3


def padding_value(family: str, dtype: torch.dtype) -> float:
    return {"padding-nan": torch.nan, "padding-inf": torch.inf}.get(
        family, min(_HUGE, torch.finfo(dtype).max / 2)
    )


def marked(
    family: str, name: str, arguments: Mapping[str, Any], domain: Domain, seed: int
) -> torch.Tensor | None:
    """The argument with a sentinel in it, or None where it has no place for one.

    The places depend on the shape alone, so that tensors which belong together are marked together.
    """
    values = arguments[name]
    if not values.numel():
        return None
    chance = torch.as_tensor(Noise(tuple(values.shape), seed, family).uniform())
    places = (chance <= _SHARE) | (chance == chance.min())
    if family == "masked-row":
        places = torch.zeros_like(places)
        places[(0,) * max(values.dim() - 1, min(values.dim(), 1))] = True
    if family in MASKS:
        return values.masked_fill(places, -torch.inf)
    if family in INDICES:
        return values.masked_fill(places, INDICES[family]) if values.min() >= 0 else None
    if domain.kind == "indices":
        return values.masked_fill(places, 0) if domain.numbers[0] == 1 else None
    return None if domain.kind == "cu_seqlens" else _with_empty_sequence(values, arguments)


def _with_empty_sequence(values: torch.Tensor, arguments: Mapping[str, Any]) -> torch.Tensor | None:
    """Where these are a ragged batch's boundaries, one sequence takes over its neighbour's elements."""
    if values.dim() != 1 or len(values) < 3 or values[0] != 0 or values.diff().min() < 1:
        return None
    axes = {size for other in arguments.values() if torch.is_tensor(other) for size in other.shape}
    joined = values[2:] - values[:-2]
    # Another argument may state the longest length.
    stated = [other for other in arguments.values() if type(other) is int and other >= values.diff().max()]
    if int(values[-1]) not in axes or any(joined.min() > longest for longest in stated):
        return None
    first = int(joined.argmin())
    return values.index_fill(0, torch.tensor(first + 1), values[first])
