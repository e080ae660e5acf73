"""Learns an integer input's values from what the reference does with its bits.

A router's choices are compared with each expert's number, and may share their word with a float's bits.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from warpcheck.formats.base import Side
from warpcheck.model.budget import NOMINAL_PATTERN
from warpcheck.oracle.trace import OperatorMode
from warpcheck.oracle.watch import TooCostly, Watch, bounded_memory

_SHIFTS, _MASKS, _COMPARISONS = ("__rshift__", "bitwise_right_shift"), ("bitwise_and",), ("eq", "ne")
_COPIES = ("_to_copy", "clone", "_unsafe_view", "index", "index_select", "gather")
_PACKED_FLOATS = (torch.float16, torch.bfloat16)
_SMALLEST_FLOAT = 0.05


class _Bits(NamedTuple):
    name: str
    lowest: int
    width: int


@dataclass
class _Use:
    compared_with: set[int] = field(default_factory=set)
    indexed_lengths: set[int] = field(default_factory=set)
    read_as: torch.dtype | None = None
    is_masked: bool = False

    @property
    def limit(self) -> int | None:
        """One comparison tests for a special value. A loop over every value makes a run of them."""
        compared = sorted(each for each in self.compared_with if each >= 0)
        is_run = len(compared) > 1 and compared == list(range(len(compared)))
        return min(self.indexed_lengths, default=len(compared) if is_run else None)


class Numbered(NamedTuple):
    """An input whose bits from `lowest` on hold a number below `limit`."""

    limit: int
    lowest: int
    is_index: bool
    floats: dict[int, torch.dtype]
    """By their lowest bits."""

    def pack(self, numbers: torch.Tensor, /) -> torch.Tensor:
        """The floats are weights. They follow from the numbers, so that a case always has the same."""
        generator = torch.Generator().manual_seed(int(numbers.sum()))
        words = numbers << self.lowest | torch.randint(2**self.lowest, numbers.shape, generator=generator)
        for at, dtype in self.floats.items():
            weights = torch.empty(numbers.shape).uniform_(_SMALLEST_FLOAT, 1, generator=generator)
            words = words & ~(0xFFFF << at) | weights.to(dtype).view(torch.int16).long() << at
        return words.to(numbers.dtype)


class _Following(OperatorMode):
    def __init__(self, inputs: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self.uses: dict[str, dict[int, _Use]] = {name: defaultdict(_Use) for name in inputs}
        """For each input, by a field's lowest bit."""
        self._held = WeakTensorKeyDictionary({x: _Bits(n, 0, 8 * x.itemsize) for n, x in inputs.items()})

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__
        if name == "index":
            self._note_indices(args[0], args[1])
        result = func(*args, **(kwargs or {}))
        bits = self._bits_in(args[0]) if args else None
        if bits is None:
            return result
        number = args[1] if len(args) > 1 and type(args[1]) is int else None
        if name in _COMPARISONS and number is not None:
            self.uses[bits.name][bits.lowest].compared_with.add(number)
        elif name in _SHIFTS and number is not None:
            self._held[result] = _Bits(bits.name, bits.lowest + number, bits.width - number)
        elif name in _MASKS and number and not number & (number + 1):
            self._held[result] = bits._replace(width=min(bits.width, number.bit_length()))
            self.uses[bits.name][bits.lowest].is_masked = True
        elif torch.is_tensor(result) and result.is_floating_point():
            if name == "view" and result.dtype in _PACKED_FLOATS and bits.width == 8 * result.itemsize:
                self.uses[bits.name][bits.lowest].read_as = result.dtype
        elif torch.is_tensor(result) and (func.is_view or name in _COPIES) and result.dtype != torch.bool:
            self._held[result] = bits._replace(width=min(bits.width, 8 * result.itemsize))
        return result

    def _note_indices(self, indexed: torch.Tensor, indices: Sequence[Any]) -> None:
        for length, index in zip(indexed.shape, indices, strict=False):
            if bits := self._bits_in(index):
                self.uses[bits.name][bits.lowest].indexed_lengths.add(length)

    def _bits_in(self, value: Any) -> _Bits | None:
        return self._held.get(value) if torch.is_tensor(value) else None


def numbered_inputs(
    reference: Side, arguments: Mapping[str, Any], names: Sequence[str]
) -> dict[str, Numbered]:
    """Those of `names` that hold one number with a limit."""
    following = _Following({name: arguments[name] for name in names})
    # A cast that changes nothing counts as work too.
    held = sum(each.numel() for each in arguments.values() if torch.is_tensor(each))
    cost = replace(NOMINAL_PATTERN.reference, elements=NOMINAL_PATTERN.reference.elements + 2 * held)
    try:
        with torch.random.fork_rng(devices=[]), bounded_memory(0), Watch(cost, promote=False), following:
            reference(*arguments.values())
    except (Exception, TooCostly):
        return {}
    found = {}
    for name, uses in following.uses.items():
        floats = {lowest: use.read_as for lowest, use in uses.items() if use.read_as}
        # Without a float beside it, a masked number says nothing of the bits above it.
        numbers = [
            Numbered(use.limit, lowest, bool(use.indexed_lengths), floats)
            for lowest, use in uses.items()
            if use.limit and (floats or not use.is_masked)
        ]
        if len(numbers) == 1:
            found[name] = numbers[0]
    return found
