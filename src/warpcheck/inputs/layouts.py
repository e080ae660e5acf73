"""Layouts: where a tensor's elements lie in its storage. A new layout is one entry here and one name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

CONTIGUOUS = "contiguous"
EXPANDED = "expanded"
POISON = 0xFF
"""Filled with this byte, a float of any width is NaN."""

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Placement:
    strides: Shape
    offset: int = 0

    def extent(self, shape: Shape) -> int:
        """The storage ends with the last element, so that reading past it meets the guard page."""
        if 0 in shape:
            return 0
        return (
            self.offset + 1 + sum((size - 1) * step for size, step in zip(shape, self.strides, strict=True))
        )


def _dense(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """Strides with no gaps, for axes stored in `order`, the outermost first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def _transposed(shape: Shape) -> Placement:
    *outer, rows, columns = range(len(shape))
    return Placement(_dense(shape, [*outer, columns, rows]))


def _odd_unit_strides(shape: Shape) -> Placement:
    strides = zip(shape, _dense(shape), strict=True)
    return Placement(tuple(3 * stride + 4 if size == 1 else stride for size, stride in strides))


@dataclass(frozen=True)
class Layout:
    words: str
    least_rank: int
    place: Callable[[Shape], Placement]


LAYOUTS = {
    CONTIGUOUS: Layout("contiguous", 0, lambda s: Placement(_dense(s))),
    "transposed": Layout("transposed", 2, _transposed),
    "permuted": Layout("permuted", 3, lambda s: Placement(_dense(s, [1, 0, *range(2, len(s))]))),
    "channels-last": Layout("channels-last", 4, lambda s: Placement(_dense(s, [0, *range(2, len(s)), 1]))),
    "sliced": Layout("a slice of a wider tensor", 2, lambda s: Placement(_dense([*s[:-1], s[-1] + 3]))),
    "step-2": Layout("every second element", 1, lambda s: Placement(tuple(2 * n for n in _dense(s)))),
    EXPANDED: Layout("expanded (stride 0)", 1, lambda s: Placement((0, *_dense(s[1:])))),
    "offset-1": Layout("one element into its storage", 0, lambda s: Placement(_dense(s), 1)),
    "odd-unit-strides": Layout("oddly strided on its axes of size 1", 1, _odd_unit_strides),
}


def placement(layout: str, shape: Shape) -> Placement:
    chosen = LAYOUTS[layout]
    return (chosen if len(shape) >= chosen.least_rank else LAYOUTS[CONTIGUOUS]).place(shape)


def write(tensor: torch.Tensor, values: torch.Tensor) -> None:
    with torch.no_grad():
        if tensor.dim() and tensor.stride(0) == 0:
            tensor[:1].copy_(values[:1])
        else:
            tensor.copy_(values)


def lay_out(values: torch.Tensor, layout: str, device: torch.device) -> torch.Tensor:
    """A copy in `layout`, with poison in any gaps."""
    shape = tuple(values.shape)
    place = placement(layout, shape)
    storage = torch.empty(place.extent(shape), dtype=values.dtype, device=device)
    if storage.numel() > values.numel():
        storage.view(torch.uint8).fill_(POISON)
    # detach() hides that it is a view, so that it can be a leaf that requires a gradient.
    tensor = storage.as_strided(shape, place.strides, 0 if 0 in shape else place.offset).detach()
    write(tensor, values)
    return tensor


def moved_into(storage: torch.UntypedStorage, tensor: torch.Tensor) -> torch.Tensor:
    """As if an allocator had given the tensor this freed memory, where that fits."""
    if storage.nbytes() != tensor.untyped_storage().nbytes() or not storage.nbytes():
        return tensor
    storage.copy_(tensor.untyped_storage())
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride()).data
