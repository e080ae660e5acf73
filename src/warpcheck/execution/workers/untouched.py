"""Notices a kernel that writes to its inputs, its weights or an upstream gradient."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import cat, equal  # Bound now, since a kernel's file may replace them.

from warpcheck.model.trial import Symptom
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.outputs import differs

_BYTES_AT_A_TIME = 2**28


class _Watched:
    """Tensors of one device. They are copied in one piece, since a network has hundreds."""

    def __init__(self, views: dict[str, torch.Tensor]) -> None:
        self._views = views
        self._storages = [
            torch.empty(0, dtype=torch.uint8, device=view.device).set_(view.untyped_storage())
            for view in views.values()
        ]
        self._before = self._after = cat(self._storages)

    def look_again(self) -> None:
        self._after = cat(self._storages)

    def first_change(self) -> Symptom | None:
        # On a GPU, `equal` takes a byte for each that it compares.
        if all(map(equal, self._before.split(_BYTES_AT_A_TIME), self._after.split(_BYTES_AT_A_TIME))):
            return None
        sizes = [len(storage) for storage in self._storages]
        parts = zip(self._views.items(), self._before.split(sizes), self._after.split(sizes), strict=True)
        changes = (_change(name, view, old, new) for (name, view), old, new in parts if not equal(old, new))
        return next(filter(None, changes), None)


def _change(name: str, view: torch.Tensor, old: torch.Tensor, new: torch.Tensor) -> Symptom | None:
    was, now = (
        data.clone().view(view.dtype).as_strided(view.shape, view.stride(), view.storage_offset())
        for data in (old, new)
    )
    if changed := int(differs(was, now).sum()):
        message = f"the call changed {changed:,} of {view.numel():,} elements of `{name}`"
        return Symptom(Kind.INPUT_MODIFIED, message)
    if view.numel() * view.element_size() < old.numel():
        return Symptom(Kind.OUT_OF_BOUNDS, f"the call wrote between the elements of `{name}`")
    return None


class Untouched:
    """Compares whole storages, so that a write into the gaps of a strided view shows too.

    Everything stays on the device until `settle`: waiting for it sooner would hide a stream fault.
    """

    def __init__(self) -> None:
        self._remembered: list[_Watched] = []
        self._seen_again: list[_Watched] = []
        self._symptom: Symptom | None = None

    def remember(self, values: Mapping[str, Any]) -> None:
        by_device: dict[torch.device, dict[str, torch.Tensor]] = {}
        for name, value in values.items():
            if isinstance(value, torch.Tensor) and value.numel() and value.layout is torch.strided:
                by_device.setdefault(value.device, {})[name] = value.detach()
        self._remembered += map(_Watched, by_device.values())

    def look_again(self) -> None:
        for watched in self._remembered:
            watched.look_again()
        self._seen_again += self._remembered
        self._remembered = []

    def settle(self) -> None:
        """Compare the copies, and let go of them."""
        for watched in self._seen_again:
            self._symptom = self._symptom or watched.first_change()
        self._seen_again = []

    def symptom(self) -> Symptom | None:
        self.settle()
        return self._symptom
