"""Follows a reference run operation by operation: what each result sums, and what it only selects.

No rounding can change a comparison of untouched inputs, so a nudged run must not change one either.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from warpcheck.oracle.nudge import Nudge
from warpcheck.oracle.outputs import is_inexact
from warpcheck.oracle.sums import roundings_in

# PyTorch documents what these give at a tie.
_COMPARISONS = frozenset({
    "gt", "ge", "lt", "le", "eq", "ne", "sign", "sgn", "heaviside", "argmax", "argmin", "max", "min",
    "searchsorted", "bucketize",
})  # fmt: skip
_COMPARE_THEIR_SECOND = frozenset({"threshold_backward", "hardtanh_backward", "leaky_relu_backward"})
# For these, any index of a tie will do.
_RANKINGS = frozenset({
    "topk", "sort", "kthvalue", "median", "cummax", "cummin", "max_pool2d_with_indices",
    "max_pool3d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool3d",
})  # fmt: skip
_SELECTIONS = _COMPARISONS | _RANKINGS | {
    "clone", "_to_copy", "copy", "_unsafe_view", "cat", "stack", "flip", "roll", "repeat", "index",
    "index_select", "index_put", "index_copy", "gather", "scatter", "embedding", "masked_select",
    "masked_fill", "where", "tril", "triu", "constant_pad_nd", "im2col", "pixel_shuffle", "pixel_unshuffle",
    "fill", "zero", "relu", "neg", "abs", "clamp", "clamp_min", "clamp_max", "hardtanh", "maximum", "minimum",
    "amax", "amin", "slice_backward", "select_backward", "threshold_backward", "hardtanh_backward",
}  # fmt: skip
_TIE_BREAKING_STEPS = 256

Decisions = dict[str, list[dict[int, torch.Tensor]]]
"""For each call of an operation that compares, its untouched operands by their position."""


class Origin(NamedTuple):
    terms: int = 0
    """The most roundings on any way from the inputs to it. A sum has one for each term."""
    is_exact: bool = True
    """Whether it only copies, selects and compares inputs."""


class OperatorMode(TorchDispatchMode):
    """Sees each ATen operation, forward and backward."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunction():
            if func.is_view:
                return func(*args, **(kwargs or {}))
            return self.operate(func, func.overloadpacket.__name__.removesuffix("_"), args, kwargs or {})

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) and value.layout is torch.strided else []


def written_by(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    parameters = func._schema.arguments
    given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    written = [given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write]
    return [leaf for leaf in tree_leaves(written) if isinstance(leaf, torch.Tensor)]


def _compared(name: str, args: tuple[Any, ...]) -> list[int]:
    """The positions of the real operands that it compares."""
    places = [1] if name in _COMPARE_THEIR_SECOND else [0, 1] * (name in _COMPARISONS or name in _RANKINGS)
    return [place for place in places if place < len(args) and is_inexact(args[place])]


def leaves_ties_open(name: str, kwargs: dict[str, Any]) -> bool:
    return name in _RANKINGS and not kwargs.get("stable")


class Trace(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.decisions: Decisions = defaultdict(list)
        self._origins: WeakKeyDictionary[torch.UntypedStorage, Origin] = WeakKeyDictionary()

    def origin(self, tensor: torch.Tensor) -> Origin:
        return self._origins.get(tensor.untyped_storage(), Origin())

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        takes_only_shape = name.startswith("new_") or name.endswith("_like")
        operands = [] if takes_only_shape else tensors_in([*args, *kwargs.values()])
        origins = [self.origin(operand) for operand in operands]
        if places := _compared(name, args):
            are_untouched = all(self.origin(args[place]).is_exact for place in places)
            self.decisions[name].append({place: args[place].clone() for place in places if are_untouched})
        result = func(*args, **kwargs)
        parts = tensors_in(result)
        adds_up = "reduce" in kwargs or (name == "index_put" and any(args[3:]))
        selects = (name in _SELECTIONS and not adds_up) or not any(map(is_inexact, (*operands, *parts)))
        is_constant = not operands and not name.startswith(("arange", "linspace", "logspace", "rand"))
        for part in parts:
            terms = 0 if selects or not operands or not part.numel() else roundings_in(func, name, args, part)
            is_open = leaves_ties_open(name, kwargs) and not is_inexact(part)
            self._origins[part.untyped_storage()] = Origin(
                terms + max((origin.terms for origin in origins), default=0),
                (selects or is_constant) and not is_open and all(origin.is_exact for origin in origins),
            )
        return result


class Pinned(OperatorMode):
    """A nudged run that compares untouched inputs as the plain run did."""

    def __init__(self, decisions: Decisions, nudge: Nudge) -> None:
        super().__init__()
        self._decisions, self._nudge = decisions, nudge
        self._calls: Counter[str] = Counter()

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not _compared(name, args) or func._schema.is_mutable:
            return func(*args, **kwargs)
        turn, self._calls[name] = self._calls[name], self._calls[name] + 1
        (plain,) = self._decisions.get(name, [])[turn : turn + 1] or [{}]
        if not plain or any(getattr(args[at], "shape", None) != each.shape for at, each in plain.items()):
            return func(*args, **kwargs)
        if leaves_ties_open(name, kwargs):
            plain = {0: self._untied(plain[0])}
        result = func(*(plain.get(place, given) for place, given in enumerate(args)), **kwargs)
        # The values that it selects stand for nudged inputs from here on.
        for values in filter(is_inexact, tensors_in(result) if name in ("max", "min", *_RANKINGS) else ()):
            values.mul_(1 + self._nudge.noise(values))
        return result

    def _untied(self, values: torch.Tensor) -> torch.Tensor:
        """Moved by too little to change the order of unequal values."""
        about = torch.finfo(values.dtype)
        step = (values.abs().nan_to_num() * about.eps + about.smallest_normal) * _TIE_BREAKING_STEPS
        return values.nan_to_num(torch.nan, about.max / 2, about.min / 2) + step * (
            self._nudge.noise(values) / abs(self._nudge.size)
        )
