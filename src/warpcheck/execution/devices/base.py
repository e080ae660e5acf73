"""The interface that the GPU and the emulator share."""

from contextlib import AbstractContextManager
from typing import Protocol

import torch

from warpcheck.model.observation import Conditions, Observation
from warpcheck.model.trace import Line


class Device(Protocol):
    """A kernel worker opens one device, before it loads any user code, and keeps it for life."""

    name: str
    """`cuda` or `emulator`."""
    torch_device: torch.device

    def begin(self, conditions: Conditions) -> None:
        """Start a case. From here on, every fresh tensor on the device is guarded and full of 0xFF."""

    def finish(self, error: BaseException | None) -> Observation:
        """Wait for all work, and say what happened since `begin`. Never raises.

        `error` is what the call raised, if anything. Where the observation has no fault, and is neither
        unaffordable nor unsupported, that error is the kernel's own clean refusal.
        """

    def spare_memory(self) -> bool:
        """Give back what the latest case has left reserved, at some cost to the next.

        Returns whether the kernel surely keeps little.
        """

    def last_store(self, address: int) -> tuple[Line, ...]:
        """While an element is watched: the line that stored here, then its callers. Empty if unknown."""

    def busy_side_stream(self) -> AbstractContextManager[None]:
        """Make a side stream current, with slow work already queued on it. Waits for it on exit."""
