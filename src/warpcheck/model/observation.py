"""What a device is asked to do around a kernel call, and what it saw."""

from dataclasses import dataclass, field
from typing import Literal

from warpcheck.model.vocabulary import Kind

AFTER_LAUNCH = ", after the launch "
"""In an error's message, what follows this differs between cases."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """How one case is to be run. A device ignores what it has no control over."""

    guard: Literal["after", "before"] = "after"
    """Which end of each allocation touches an unmapped page."""
    schedule: Literal["forward", "reversed", "shuffled"] = "forward"
    """The order of warps in a block and of blocks in a grid."""
    find_races: bool = False
    effort: int = 1
    """Multiplies the emulator's step budgets. At 1 a case takes about a second at the most."""
    skip_launches: bool = False
    """The kernel's launches, and its calls of cuBLAS and cuFFT, are counted but not run."""
    watched: tuple[str, tuple[int, ...]] | None = None
    """An output's label and an index in it. The device finds the store that writes that element."""


@dataclass(frozen=True)
class DeviceFault:
    """Something that the kernel did wrong, as seen by the device."""

    kind: Kind
    message: str
    lines: tuple[str, ...] = ()
    """The user's own source lines involved, each as `file:line`."""
    callers: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Sample:
    """How much the emulator ran of a case that was too large for it."""

    blocks: int = 0
    blocks_run: int = 0
    is_partial: bool = False
    """Whether any work was left out, a library's or torch's included."""
    stopped_early: bool = False
    """Whether the host code needed a result of that work. What it did from there on means nothing."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    launches: int | None = None
    """Launches of the kernel's own code, PyTorch's aside. None where they cannot be counted."""
    steps: int = 0
    """Of the emulator's."""
    fault: DeviceFault | None = None
    """The first fault, a launch error that the kernel left unchecked included."""
    unaffordable: str | None = None
    """Why the case was cut short through no fault of the kernel's: memory, or the step budget."""
    unsupported: str | None = None
    """The feature that the kernel used and the device lacks."""
    ignored_stream: bool = False
    """Whether work went to another stream than the current one, with nothing to order it."""
    has_own_streams: bool = False
    needs_stock_allocator: bool = False
    failed_launch: str = ""
    """The kernel and sizes of a launch that CUDA refused, which the error that it raises leaves out."""
    sample: Sample | None = None
    healthy: bool = True
    """Whether this process can run another case."""
