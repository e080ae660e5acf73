"""`topk(sorted=False)` may give its results in any order, so the kernel's are put in the reference's."""

from typing import NamedTuple

import torch

from warpcheck.oracle.outputs import Outputs, finite, is_gradient, is_inexact


class Unordered(NamedTuple):
    shape: tuple[int, ...]
    axis: int

    def holds(self, label: str, out: torch.Tensor) -> bool:
        return not is_gradient(label) and tuple(out.shape[: len(self.shape)]) == self.shape

    def levelled(self, upstream: torch.Tensor) -> torch.Tensor:
        """With equal values along the axis, so that the gradients do not depend on the order."""
        return upstream.narrow(self.axis, 0, min(self.shape[self.axis], 1)).expand_as(upstream).contiguous()


def in_order_of(truth: Outputs, got: Outputs, free: Unordered) -> Outputs:
    labels = [label for label, out in truth.items() if free.holds(label, out) and out.numel()]
    keys = [label for label in labels if truth[label].dim() == len(free.shape)]
    if not keys:
        return got
    # Rounded values may be equal where their indices are not.
    key = min(keys, key=lambda label: is_inexact(truth[label]))
    theirs, ours = (each[key].movedim(free.axis, -1).double().contiguous() for each in (got, truth))
    if not is_inexact(truth[key]):
        theirs, ours = _shared_first(theirs, ours), _shared_first(ours, theirs)
    places = (
        theirs.argsort(stable=True).gather(-1, ours.argsort(stable=True).argsort()).movedim(-1, free.axis)
    )
    result = dict(got)
    for label in labels:
        out = got[label]
        moved = out.take_along_dim(places[(..., *[None] * (out.dim() - places.dim()))], free.axis)
        # An output may have this shape without being in that order.
        result[label] = min(
            moved, out, key=lambda each: float(finite((each - truth[label].double()).abs()).sum())
        )
    return result


def _shared_first(indices: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """At a tie for the last place, the two sides may have chosen different indices. Those go last."""
    others = others.sort().values
    found = others.gather(-1, torch.searchsorted(others, indices).clamp(max=others.shape[-1] - 1))
    return indices.masked_fill(found != indices, torch.inf)
