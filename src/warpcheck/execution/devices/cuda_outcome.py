"""Turns the errors and overruns seen on the GPU during a case into a fault, or a reason to skip it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from warpcheck.model.errors import Unsupported
from warpcheck.model.observation import DeviceFault, Observation
from warpcheck.model.result import OUT_OF_MEMORY
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.exhaustion import is_out_of_memory

_OUT_OF_MEMORY, _ILLEGAL_ADDRESS, _WATCHDOG, _MISALIGNED = 2, 700, 702, 716
_BAD_CAPTURE = range(900, 909)
_CAPTURE_MESSAGE = re.compile(r"captur(e|ing)\b", re.IGNORECASE)
_ALLOCATOR_LIMIT = re.compile(r"(CUDAPluggableAllocator|pluggable) does not (yet )?support \w+")


@dataclass(frozen=True, kw_only=True)
class Signs:
    error: BaseException | None = None
    """What the call raised."""
    sticky_error: int = 0
    """The error from synchronizing the device. After one, no more work can run."""
    last_error: int = 0
    """What the runtime held for the next caller of `cudaGetLastError`."""
    launch_error: int = 0
    """The error of a launch by the kernel, if the kernel never checked it."""
    failed_launch: str = ""
    error_reached_torch: bool = False
    launches: int | None = None
    ignored_stream: bool = False
    memory_failure: str | None = None
    overrun_size: int | None = None


def observe(signs: Signs, describe: Callable[[int], str]) -> Observation:
    """`describe` gives the message for a CUDA error code."""
    message = str(signs.error or "")
    # A failed graph capture leaves torch on the capture's stream, with its random generator unusable.
    healthy = not (signs.sticky_error or signs.last_error in _BAD_CAPTURE or _CAPTURE_MESSAGE.search(message))
    seen = Observation(launches=signs.launches, ignored_stream=signs.ignored_stream, healthy=healthy)
    # After a failed allocation a kernel may crash, but running out of memory is not the kernel's fault.
    # An allocation that only met the error of an earlier crash is no such failure.
    if signs.memory_failure and not signs.memory_failure.endswith(f" returned {signs.sticky_error}"):
        return replace(seen, unaffordable=signs.memory_failure)
    if signs.sticky_error in _BAD_CAPTURE:
        return replace(seen, unsupported="a CUDA graph capture was left unfinished")
    if signs.launches == 0 and (signs.overrun_size or signs.sticky_error in (_ILLEGAL_ADDRESS, _MISALIGNED)):
        return replace(seen, unaffordable="one of PyTorch's own operators accessed memory outside a tensor")
    if fault := _device_fault(signs, describe):
        return replace(seen, fault=fault)
    codes = (signs.last_error, signs.launch_error)
    if _OUT_OF_MEMORY in codes or is_out_of_memory(signs.error):
        return replace(seen, unaffordable=OUT_OF_MEMORY)
    if fault := _unchecked_error(signs, describe):
        return replace(seen, fault=fault)
    if limit := _ALLOCATOR_LIMIT.search(message):
        return replace(seen, unsupported=limit[0], needs_stock_allocator=True)
    if isinstance(signs.error, Unsupported):
        return replace(seen, unsupported=message)
    return replace(seen, failed_launch=signs.failed_launch)


def _device_fault(signs: Signs, describe: Callable[[int], str]) -> DeviceFault | None:
    if code := signs.sticky_error:
        kind = {_ILLEGAL_ADDRESS: Kind.OUT_OF_BOUNDS, _WATCHDOG: Kind.HANG}.get(code, Kind.CRASH)
        return DeviceFault(kind, f"CUDA error: {describe(code)}")
    if signs.overrun_size:
        return DeviceFault(
            Kind.OUT_OF_BOUNDS, f"a write just past the end of a {signs.overrun_size}-byte tensor"
        )
    return None


def _unchecked_error(signs: Signs, describe: Callable[[int], str]) -> DeviceFault | None:
    # A kernel that raised may have seen the error in a return value, and need not have cleared it.
    returned = signs.error is None
    if signs.launch_error and (returned or signs.error_reached_torch):
        reason = describe(signs.launch_error)
        return DeviceFault(Kind.ERROR, f"the launch {signs.failed_launch} failed, unchecked: {reason}")
    if signs.last_error and returned:
        reason = describe(signs.last_error)
        return DeviceFault(Kind.ERROR, f"a CUDA error was left for the next operation: {reason}")
    return None
