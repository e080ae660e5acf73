"""A process that applies a format's own rule to a kernel, for comparison with our verdict.

It answers with whether the kernel passes (None where that cannot be told), and why not.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import torch

from warpcheck.execution.devices import open_device
from warpcheck.execution.devices.base import Device
from warpcheck.execution.seats import SEATS, take_seats
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import Compiling
from warpcheck.execution.workers.setup import Setup
from warpcheck.formats.benchmark import TOO_LARGE, Benchmark, Rejected, Rule, TooLarge
from warpcheck.formats.load import format_of
from warpcheck.formats.running import describe
from warpcheck.model.address import Address
from warpcheck.model.budget import LARGE
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.model.observation import Conditions
from warpcheck.toolchain.activity import compiling, on_compiling

T = TypeVar("T")
_SEATS_AND_SHARES = ((0, 1 / 20), (SEATS // 4, 1 / 5), (SEATS, 1.0))


class _Referee:
    def __init__(self, device: Device, address: Address) -> None:
        self._device, self._address = device, address
        self.device = device.torch_device

    def afford(self, elements: Callable[[], int]) -> None:
        if self._device.name == "emulator" and elements() > LARGE["emulator"].inputs:
            raise TooLarge(TOO_LARGE)

    def as_reference(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except (MemoryError, torch.OutOfMemoryError):
            raise TooLarge(TOO_LARGE) from None
        except Exception as error:
            raise WarpcheckError(describe(error, self._address.file, "the reference fails")) from None

    def as_kernel(self, call: Callable[[], T]) -> T:
        result: Any = None
        error = None
        self._device.begin(Conditions(effort=LARGE[self._device.name].effort))
        try:
            result = call()
        except (Exception, SystemExit) as raised:
            error = raised
        seen = self._device.finish(error)
        if seen.unaffordable or isinstance(error, MemoryError | torch.OutOfMemoryError):
            raise TooLarge(TOO_LARGE)
        if seen.unsupported or isinstance(error, WarpcheckError):
            raise WarpcheckError(seen.unsupported or str(error))
        if seen.fault and self._device.name == "emulator":
            raise WarpcheckError(f"the emulator stops at a fault that a GPU may hide: {seen.fault.message}")
        if error is not None:
            raise Rejected(describe(error, self._address.kernel_file or self._address.file))
        if seen.fault and not seen.healthy:
            raise Rejected(seen.fault.message)
        return result


def _share_the_gpu(rule: Rule, held: ExitStack) -> None:
    """A small pair runs beside other checks. A larger one waits for room, as a large case does."""
    for seats, share in _SEATS_AND_SHARES:
        # Waiting, like compiling, does not count toward the kernel's time limit.
        with compiling():
            held.enter_context(take_seats(seats))
        torch.cuda.set_per_process_memory_fraction(share)
        with suppress(TooLarge, torch.OutOfMemoryError):
            return rule()
        torch.cuda.empty_cache()
        held.close()
    raise TooLarge(TOO_LARGE)


def main(channel: Channel, _server: int) -> None:
    setup: Setup = channel.receive()
    on_compiling(lambda active: channel.send(Compiling(active)))
    # The last seats are held until this process ends, and its memory is free again.
    held = ExitStack()
    try:
        referee = _Referee(open_device(setup.device, setup.gpu, stock_allocator=True), setup.address)
        file_format = format_of(setup.address)
        assert isinstance(file_format, Benchmark)
        rule = file_format.rule(setup.address, referee)
        if setup.device == "cuda":
            _share_the_gpu(rule, held)
        else:
            rule()
        channel.send((True, None))
    except (Rejected, BrokenKernel) as reason:
        channel.send((False, str(reason)))
    except WarpcheckError as reason:
        channel.send((None, str(reason)))
    except (MemoryError, torch.OutOfMemoryError):
        channel.send((None, TOO_LARGE))
