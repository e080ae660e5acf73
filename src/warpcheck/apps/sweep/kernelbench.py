"""A process that applies KernelBench's own rule to a pair, for comparison with our verdict.

The rule: build both models after one seed, copy no weights, stay in training mode, leave TF32 at its
defaults, and ask for `allclose` on five draws of `get_inputs` as float32, running the reference first.
The process answers with whether the pair passes (None where that cannot be told), and why not.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from filelock import BaseFileLock, FileLock
from torch import nn

from warpcheck.execution.devices import open_device
from warpcheck.execution.devices.base import Device
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import Compiling
from warpcheck.execution.workers.setup import Setup
from warpcheck.formats.load import format_of
from warpcheck.formats.running import describe
from warpcheck.inputs.modules import seed_everything
from warpcheck.model.budget import LARGE
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.model.observation import Conditions
from warpcheck.store.files import lock_path
from warpcheck.toolchain.activity import compiling, on_compiling

SEED = 42
TRIALS = 5
TOLERANCE = 1e-4
_SHARE_OF_GPU = 1 / 20
_ELEMENTS_AT_A_TIME = 2**26
_TOO_LARGE = "the file's own sizes are too large for this device"


class _Rejected(Exception):
    pass


class _TooLarge(WarpcheckError):
    pass


class _Trials:
    def __init__(self, device: Device, setup: Setup) -> None:
        self._device = device
        self._address = setup.address
        self._example = format_of(setup.address).example(setup.address)
        self._unused: dict[object, Any] = {}
        """Models that were never called. Large weights take seconds to draw, so a second run keeps them."""

    def run(self) -> None:
        """Raises `_Rejected` or `BrokenKernel` if the rule fails, `WarpcheckError` if it cannot tell."""
        kernel_class = self._example.kernel
        if self._device.name == "emulator":
            self._require_small_inputs()
        # Construct both before moving either, so a retry does not construct one while holding the GPU.
        reference = self._as_reference(lambda: self._construct(self._example.reference))
        kernel = self._as_kernel(lambda: self._construct(kernel_class))
        self._as_reference(lambda: self._move(reference))
        self._as_kernel(lambda: self._move(kernel))
        for trial in range(TRIALS):
            with torch.no_grad():
                self._try(reference, kernel, SEED + trial)

    def _try(self, reference: Any, kernel: Any, seed: int) -> None:
        inputs = self._as_reference(lambda: self._inputs(seed))
        self._unused.clear()
        expected = self._as_reference(lambda: _seeded(seed, reference, *inputs))
        got = self._as_kernel(lambda: _seeded(seed, kernel, *inputs))
        if not isinstance(expected, torch.Tensor):
            raise WarpcheckError("the rule compares one tensor, and the reference returns something else")
        if not isinstance(got, torch.Tensor) or _form(got) != _form(expected):
            raise _Rejected("the output's shape, dtype or device differs from the reference's")
        parts = (each.reshape(-1).split(_ELEMENTS_AT_A_TIME) for each in (expected, got))
        for wanted, given in zip(*parts, strict=True):
            if not torch.allclose(wanted, given, rtol=TOLERANCE, atol=TOLERANCE):
                raise _Rejected(f"allclose fails in trial {seed - SEED + 1}")

    def _construct(self, side: Callable[..., Any]) -> Any:
        args, kwargs = self._example.init_arguments(SEED)
        if side not in self._unused:
            self._unused[side] = _seeded(SEED, side, *args, **kwargs)
        return self._unused[side]

    def _move(self, model: Any) -> None:
        if isinstance(model, nn.Module):
            model.to(self._device.torch_device, torch.float32)

    def _inputs(self, seed: int) -> list[Any]:
        # Drawn on the device, since a CPU takes seconds for each GiB.
        place = self._device.torch_device
        drawn = self._example.inputs(place.type, seed)
        return [each.to(place, torch.float32) if isinstance(each, torch.Tensor) else each for each in drawn]

    def _require_small_inputs(self) -> None:
        inputs: list[Any] = []
        # Inputs that depend on values cannot be made without them. The limits on the process cover those.
        with suppress(Exception):
            inputs = self._example.inputs("meta")
        if sum(each.numel() for each in inputs if isinstance(each, torch.Tensor)) > LARGE["emulator"].inputs:
            raise WarpcheckError(_TOO_LARGE)

    def _as_reference(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except (MemoryError, torch.OutOfMemoryError):
            raise _TooLarge(_TOO_LARGE) from None
        except Exception as error:
            raise WarpcheckError(describe(error, self._address.file, "the reference fails")) from None

    def _as_kernel(self, call: Callable[[], Any]) -> Any:
        result = error = None
        self._device.begin(Conditions(effort=LARGE[self._device.name].effort))
        try:
            result = call()
        except (Exception, SystemExit) as raised:
            error = raised
        seen = self._device.finish(error)
        if seen.unaffordable or isinstance(error, MemoryError | torch.OutOfMemoryError):
            raise _TooLarge(_TOO_LARGE)
        if seen.unsupported or isinstance(error, WarpcheckError):
            raise WarpcheckError(seen.unsupported or str(error))
        if seen.fault and self._device.name == "emulator":
            raise WarpcheckError(f"the emulator stops at a fault that a GPU may hide: {seen.fault.message}")
        if error is not None:
            raise _Rejected(describe(error, self._address.kernel_file or self._address.file))
        if seen.fault and not seen.healthy:
            raise _Rejected(seen.fault.message)
        return result


def _seeded(seed: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    seed_everything(seed)
    return function(*args, **kwargs)


def _form(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.device


def _share_the_gpu(trials: _Trials, turn: BaseFileLock) -> None:
    """A small pair runs beside other checks. A large one waits for its turn among the huge cases."""
    torch.cuda.set_per_process_memory_fraction(_SHARE_OF_GPU)
    with suppress(_TooLarge, torch.OutOfMemoryError):
        return trials.run()
    torch.cuda.empty_cache()
    # Waiting, like compiling, does not count toward the kernel's time limit.
    with compiling():
        turn.acquire()
    torch.cuda.set_per_process_memory_fraction(1.0)
    return trials.run()


def main(channel: Channel, _server: int) -> None:
    setup: Setup = channel.receive()
    on_compiling(lambda active: channel.send(Compiling(active)))
    # Held until this process ends, and its memory is free again.
    turn = FileLock(lock_path("huge-case"))
    try:
        trials = _Trials(open_device(setup.device, setup.gpu, stock_allocator=True), setup)
        if setup.device == "cuda":
            _share_the_gpu(trials, turn)
        else:
            trials.run()
        channel.send((True, None))
    except (_Rejected, BrokenKernel) as reason:
        channel.send((False, str(reason)))
    except WarpcheckError as reason:
        channel.send((None, str(reason)))
    except (MemoryError, torch.OutOfMemoryError):
        channel.send((None, _TOO_LARGE))
