"""Chooses and opens the device that kernels run on. Importing this package does not import torch."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from warpcheck.execution.devices.discovery import survey
from warpcheck.execution.devices.triton_setup import prepare_triton
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.vocabulary import DeviceChoice

if TYPE_CHECKING:
    from warpcheck.execution.devices.base import Device

__all__ = ["choose_device", "gpu_count", "gpu_memories", "open_device"]


def choose_device(choice: DeviceChoice | str) -> tuple[str, str]:
    """The device's name (`cuda` or `emulator`) and its label for people, such as `H100`."""
    if choice not in list(DeviceChoice):
        raise WarpcheckError(f"there is no device {choice!r}; choose from {', '.join(DeviceChoice)}")
    if choice != DeviceChoice.EMULATOR:
        found = survey()
        if found.problem:
            raise WarpcheckError(
                f"a GPU is present but cannot be used: {found.problem}. "
                "To check without it, use `--device emulator`."
            )
        if found.labels:
            return "cuda", found.labels[0]
        if choice == DeviceChoice.CUDA:
            raise WarpcheckError("no CUDA GPU was found. To check without one, use `--device emulator`.")
    return "emulator", "emulator"


def gpu_count() -> int:
    """How many GPUs this process may use."""
    return len(gpu_memories())


def gpu_memories() -> tuple[int, ...]:
    """The bytes of each GPU that this process may use."""
    return survey().memories


def open_device(
    name: str, gpu: int = 0, stock_allocator: bool = False, has_own_streams: bool = False
) -> Device:
    """Take over this process's builds and device memory, for good. Call it before any user code."""
    device: Device
    if name == "cuda":
        confine_to_gpu(gpu)
        if has_own_streams:
            # Streams that share a work queue run in order, which would hide a missing wait between them.
            os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"
        from warpcheck.execution.devices.cuda import CudaDevice

        device = CudaDevice(stock_allocator=stock_allocator)
    elif name == "emulator":
        from warpcheck.execution.devices.emulator import EmulatorDevice

        device = EmulatorDevice()
    else:
        raise WarpcheckError(f"there is no device {name!r} to open; choose cuda or emulator")
    prepare_triton(interpret=name == "emulator")
    return device


def confine_to_gpu(gpu: int) -> None:
    """Files say `cuda` and `cuda:0`, and both must mean this worker's GPU. Call it before CUDA starts."""
    # The driver opens one context at a time, and half of that time goes into the usual eight work queues.
    # A single queue, which a user may have set, would hide launches on the wrong stream.
    if os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS", "1") == "1":
        os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "2"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and gpu >= len(visible.split(",")):
        raise WarpcheckError(f"there is no GPU {gpu} in CUDA_VISIBLE_DEVICES={visible}")
    os.environ["CUDA_VISIBLE_DEVICES"] = str(gpu) if visible is None else visible.split(",")[gpu]
