"""Finds which of the kernel's weights are which of the reference's, whatever it has named them."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import nn

from warpcheck.inputs.modules import drew_alike, loaded_buffers, named_weights

STATISTICS = ("running_mean", "running_var")
_SYNONYMS = {"gamma": "weight", "w": "weight", "beta": "bias", "b": "bias", "variance": "var"}
_MIN_TO_CORRELATE = 16


@dataclass(frozen=True)
class Matching:
    pairs: dict[str, list[str]] = field(default_factory=dict)
    """The kernel's weights for each of the reference's: the same elements in order, maybe reshaped."""
    can_vary: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    buffers: frozenset[str] = frozenset()
    """The reference's buffers that were matched without a guess."""


@dataclass(frozen=True, eq=False)
class _Weight:
    name: str
    tensor: torch.Tensor
    flat: torch.Tensor
    is_parameter: bool
    is_constant: bool
    """All zeros or all ones, for example. Such a weight cannot be identified by its values."""

    @property
    def words(self) -> list[str]:
        return [_SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+|\d+", self.name.lower())]


@contextmanager
def fresh_memory(fill: Literal["junk", "zero"]) -> Iterator[None]:
    """For a constructor. Left to chance, `torch.empty` may hold a freed copy of another weight.

    It sets a flag of torch's allocator, which neither a compiler nor a subclass of tensors can notice.
    """
    flag = ctypes.c_bool()
    with suppress(OSError, ValueError):
        flag = ctypes.c_bool.in_dll(ctypes.CDLL("libc10.so"), f"FLAGS_caffe2_cpu_allocator_do_{fill}_fill")
    flag.value = True
    try:
        yield
    finally:
        flag.value = False


def match_weights(reference: object, kernel: object) -> Matching:
    """Match two modules fresh from `instantiate`: by seeded values, then by name, then by order."""
    if not (isinstance(reference, nn.Module) and isinstance(kernel, nn.Module)):
        return Matching()
    ours, theirs = _weights(reference), _weights(kernel)
    found, guessed = _by_values(ours, theirs)
    left = [weight for weight in theirs if weight not in found]
    # Copying over a weight that the kernel has transposed or scaled for itself would break a right kernel.
    sources = {weight: [own for own in ours if _rearranges(weight, own)] for weight in left}
    aligned = drew_alike(reference, kernel) and _in_same_order(ours, theirs)
    if not aligned:
        found |= _by_place(
            [
                own
                for own in ours
                if own not in found.values() and not any(own in s for s in sources.values())
            ],
            [weight for weight in left if not sources[weight]],
        )
    pairs: dict[str, list[str]] = {}
    for weight, own in found.items():
        pairs.setdefault(own.name, []).append(weight.name)

    saved = {*dict(kernel.named_parameters()), *kernel.state_dict()}
    private = [w for w in left if w not in found and w.name in saved and w.tensor.is_floating_point()]
    loaded = loaded_buffers(reference)
    # Equal zeros do not show in which order a kernel keeps a buffer's axes.
    guessed |= {
        own
        for weight, own in found.items()
        if not own.is_parameter
        and own.is_constant
        and own.tensor.squeeze().shape != weight.tensor.squeeze().shape
    }
    candidates = [
        own for own in ours if own.is_parameter or own.name in loaded or own.name.endswith(STATISTICS)
    ]
    held = {*guessed, *(own for weight in private for own in sources[weight] or ours)}
    can_vary = frozenset(
        own.name for own in candidates if own.name in pairs and own not in held and _is_float(own.tensor)
    )
    notes = []
    if copied := [own.name for weight, own in found.items() if not _equal(own, weight)]:
        notes.append(f"the two sides start with different weights; the kernel gets {_listed(copied)}")
    if kept := [own.name for own in ours if own.is_parameter and own.name not in can_vary]:
        notes.append(f"the kernel has no weights that can safely be set for {_listed(kept)}: never varied")
    buffers = frozenset(own.name for own in found.values() if not own.is_parameter and own not in guessed)
    return Matching(pairs, can_vary, tuple(notes), buffers)


def _weights(module: nn.Module) -> list[_Weight]:
    weights = []
    for name, tensor in named_weights(module).items():
        if not nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided and tensor.numel():
            flat = tensor.detach().cpu().reshape(-1)
            constant = bool((flat[:8] == flat[0]).all() and (flat == flat[0]).all())
            constant = constant and (len(flat) > 1 or complex(flat[0].item()).real * 16 % 1 == 0)
            weights.append(_Weight(name, tensor, flat, isinstance(tensor, nn.Parameter), constant))
    return weights


def _by_values(ours: list[_Weight], theirs: list[_Weight]) -> tuple[dict[_Weight, _Weight], set[_Weight]]:
    """The reference weight that each kernel weight equals, and the reference weights matched by a guess."""
    found: dict[_Weight, _Weight] = {}
    named = {own.name: own for own in ours}
    for weight in theirs:
        if weight.name in named and _equal(named[weight.name], weight):
            found[weight] = named[weight.name]
    taken = set(found.values())
    equals = {w: [own for own in ours if _equal(own, w)] for w in theirs if w not in found}
    guessed: set[_Weight] = set()
    # Match the most similar names first, which leaves fewer candidates for the others.
    for weight in sorted(equals, key=lambda w: -max((_likeness(o, w) for o in equals[w]), default=0)):
        free = [own for own in equals[weight] if own not in taken]
        choices = free or equals[weight]
        if not choices:
            continue
        best = max(_likeness(own, weight) for own in choices)
        closest = [own for own in choices if _likeness(own, weight) == best]
        unlike = weight.is_constant and not best and not (weight.is_parameter and closest[0].is_parameter)
        if unlike or (weight.is_constant and not free):
            continue
        found[weight] = closest[0]
        taken.add(closest[0])
        if len(closest) > 1:
            guessed.update(closest)
    return found, guessed


def _likeness(own: _Weight, weight: _Weight) -> int:
    if f".{weight.name}".endswith(f".{own.name}"):
        return 1000 + len(own.name)
    shared = len(set(own.words) & set(weight.words))
    return 2 * shared + (own.is_parameter == weight.is_parameter) if shared else 0


def _by_place(ours: list[_Weight], theirs: list[_Weight]) -> dict[_Weight, _Weight]:
    """Matches for weights that differ only because the two constructors drew differently."""
    found: dict[_Weight, _Weight] = {}
    rules: tuple[Callable[[_Weight, _Weight], bool], ...] = (
        lambda own, weight: own.name == weight.name,
        lambda own, weight: f".{weight.name}".endswith(f".{own.name}"),
        lambda own, weight: own.words == weight.words,
        lambda own, weight: own.is_parameter and weight.is_parameter and not weight.is_constant,
    )
    free = list(ours)
    for rule in rules:
        for weight in theirs:
            fits = (own for own in free if own.tensor.shape == weight.tensor.shape and rule(own, weight))
            if weight not in found and (own := next(fits, None)) is not None:
                found[weight] = own
                free.remove(own)
    return {weight: own for weight, own in found.items() if not _scales(weight, own)}


def _in_same_order(ours: list[_Weight], theirs: list[_Weight]) -> bool:
    """Whether weights with the same names were created in the same order, so from the same draws."""
    first, second = [own.name for own in ours], [weight.name for weight in theirs]
    shared = set(first) & set(second)
    if not shared:
        return [own.tensor.shape for own in ours] == [weight.tensor.shape for weight in theirs]
    return [name for name in first if name in shared] == [name for name in second if name in shared]


def _equal(own: _Weight, weight: _Weight) -> bool:
    return _could_hold(weight, own) and torch.equal(own.flat.to(weight.flat.dtype), weight.flat)


def _rearranges(weight: _Weight, own: _Weight) -> bool:
    if not (own.flat.is_floating_point() and _could_hold(weight, own)):
        return False
    # torch can neither sort 8-bit floats nor find their largest.
    dtype = weight.flat.dtype if weight.flat.itemsize > 1 else torch.float32
    first, second = own.flat.to(weight.flat.dtype).to(dtype), weight.flat.to(dtype)
    return bool(first.max() == second.max()) and torch.equal(first.sort()[0], second.sort()[0])


def _could_hold(weight: _Weight, own: _Weight) -> bool:
    if len(own.flat) != len(weight.flat) or not _same_kind(own, weight):
        return False
    # A scale of 1e-5 is zero as an 8-bit float, and still has nothing to do with the kernel's zeros.
    return not (weight.is_constant and weight.flat[0].item() == 0 and bool((own.flat != 0).any()))


def _scales(weight: _Weight, own: _Weight) -> bool:
    """Whether the kernel has folded a factor or an offset into the reference's own values."""
    if len(own.flat) < _MIN_TO_CORRELATE or not (own.flat.is_floating_point() and _same_kind(own, weight)):
        return False
    both = torch.stack([own.flat[:4096].double(), weight.flat[:4096].double()])
    return bool(torch.corrcoef(both)[0, 1].abs() > 0.99)


def _same_kind(own: _Weight, weight: _Weight) -> bool:
    kinds = [(each.flat.is_floating_point(), each.flat.is_complex()) for each in (own, weight)]
    return kinds[0] == kinds[1]


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return "the reference's " + ", ".join(f"`{name}`" for name in names[:3]) + more
