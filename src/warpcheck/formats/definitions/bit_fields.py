"""Learns an integer input's values from what the reference does with its bits.

A router's choices are compared with each expert's number, and may share their word with a float's bits.
"""

import ctypes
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

_SHIFTS = {"__rshift__": 1, "bitwise_right_shift": 1, "__lshift__": -1, "bitwise_left_shift": -1}
_COMPARISONS = ("eq", "ne")
_COPIES = ("_to_copy", "clone", "_unsafe_view", "index", "index_select", "gather")
_SMALLEST_FLOAT = 0.05


def _moved_up(bits: Any, places: int) -> Any:
    return bits << places if places >= 0 else bits >> -places


class _Bits(NamedTuple):
    """The bits `kept` of an input's word, moved down by `shift`."""

    name: str
    shift: int
    kept: int

    def masked(self, mask: int) -> "_Bits":
        return self._replace(kept=self.kept & _moved_up(mask, self.shift))

    def within(self, tensor: torch.Tensor) -> "_Bits":
        return self.masked(2 ** (8 * tensor.itemsize) - 1)


@dataclass
class _Use:
    compared_with: set[int] = field(default_factory=set)
    indexed_lengths: set[int] = field(default_factory=set)
    top: int = 0
    """How many of the word's bits lie below the field's end."""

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
    is_masked: bool
    floats: dict[_Bits, torch.dtype]

    def pack(self, numbers: torch.Tensor, /) -> torch.Tensor:
        """The floats are weights. They follow from the numbers, so that a case always has the same."""
        generator = torch.Generator().manual_seed(int(numbers.sum()))
        words = numbers << self.lowest | torch.randint(2**self.lowest, numbers.shape, generator=generator)
        for bits, dtype in self.floats.items():
            weights = torch.empty(numbers.shape).uniform_(_SMALLEST_FLOAT, 1, generator=generator).to(dtype)
            placed = _moved_up(weights.view(getattr(torch, f"int{8 * dtype.itemsize}")).long(), bits.shift)
            kept = ctypes.c_int64(bits.kept).value
            words = words & ~kept | placed & kept
        return words.to(numbers.dtype)


class _Following(OperatorMode):
    def __init__(self, inputs: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self.uses: dict[str, dict[int, _Use]] = {name: defaultdict(_Use) for name in inputs}
        """For each input, by a field's lowest bit."""
        self.floats: dict[str, dict[_Bits, torch.dtype]] = {name: {} for name in inputs}
        self._held = WeakTensorKeyDictionary({x: _Bits(n, 0, -1).within(x) for n, x in inputs.items()})

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__
        if name == "index":
            self._note_indices(args[0], args[1])
        result = func(*args, **(kwargs or {}))
        bits = self._bits_in(args[0]) if args else None
        if bits is None or not torch.is_tensor(result):
            return result
        number = args[1] if len(args) > 1 and type(args[1]) is int else None
        if name in _COMPARISONS and number is not None:
            self._use_of(bits).compared_with.add(number)
        elif name in _SHIFTS and number is not None:
            self._held[result] = bits._replace(shift=bits.shift + _SHIFTS[name] * number).within(result)
        elif name == "bitwise_and" and number is not None:
            self._held[result] = bits.masked(number)
        elif result.is_floating_point():
            if name == "view" and result.itemsize == args[0].itemsize:
                self.floats[bits.name][bits] = result.dtype
        elif (func.is_view or name in _COPIES) and result.dtype != torch.bool:
            self._held[result] = bits.within(result)
        return result

    def _note_indices(self, indexed: torch.Tensor, indices: Sequence[Any]) -> None:
        for length, index in zip(indexed.shape, indices, strict=False):
            if bits := self._bits_in(index):
                self._use_of(bits).indexed_lengths.add(length)

    def _use_of(self, bits: _Bits) -> _Use:
        """Bits that leave a gap below them count no things, so their use is dropped."""
        top = bits.kept.bit_length()
        if bits.shift < 0 or bits.kept != 2**top - 2**bits.shift:
            return _Use()
        use = self.uses[bits.name][bits.shift]
        use.top = max(use.top, top)
        return use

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
        floats, width = following.floats[name], 8 * arguments[name].itemsize
        numbers = [
            Numbered(use.limit, lowest, bool(use.indexed_lengths), use.top < width, floats)
            for lowest, use in uses.items()
            if use.limit and use.limit << lowest <= 2 ** (width - 1)
        ]
        # The range of the topmost number covers the bits below it too.
        numbers = [each for each in numbers if not each.is_masked] or numbers
        if len(numbers) == 1:
            found[name] = numbers[0]
    return found
