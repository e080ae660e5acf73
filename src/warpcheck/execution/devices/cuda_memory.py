"""Puts the guard-page allocator of `csrc/allocator.cpp` in the place of torch's own."""

import contextlib
import ctypes
from pathlib import Path
from typing import Any

import torch

from warpcheck.execution.devices.native import load_native
from warpcheck.model.errors import DeviceBusy, WarpcheckError
from warpcheck.toolchain.toolkit import find_toolkit, wheel_folders

_HOOKS = {
    "set_record_stream_fn": "warpcheck_record_stream",
    "set_begin_allocate_to_pool": "warpcheck_capture_began",
    "set_end_allocate_to_pool_fn": "warpcheck_capture_ended",
    "set_release_pool": "warpcheck_graph_released",
}


class GuardedMemory:
    def __init__(self) -> None:
        self.library = load_native("allocator", ["-isystem", str(driver_header_folder())])
        self.library.warpcheck_finish.restype = ctypes.c_size_t
        self.library.warpcheck_held_bytes.restype = ctypes.c_size_t
        self.library.warpcheck_failure.restype = ctypes.c_char_p
        if code := self.library.warpcheck_open():
            raise DeviceBusy(f"the GPU cannot be opened: the driver returned error {code}")

    def serve_torch(self) -> None:
        """This must come before torch's first allocation."""
        memory = torch.cuda.memory
        allocator = memory.CUDAPluggableAllocator(self.library._name, "warpcheck_malloc", "warpcheck_free")
        for setter, name in _HOOKS.items():
            getattr(allocator.allocator(), setter)(ctypes.cast(self.library[name], ctypes.c_void_p).value)
        memory.change_current_allocator(allocator)
        _avoid_what_a_pluggable_allocator_lacks()

    def begin(self, guard: str) -> None:
        self.library.warpcheck_begin(ctypes.c_bool(guard == "before"))

    def finish(self) -> int | None:
        """The size in bytes of a tensor that was written just past its end, if one was."""
        return self.library.warpcheck_finish() or None

    def failure(self) -> str | None:
        """Why an allocation failed in this case, if one did."""
        return self.library.warpcheck_failure().decode() or None

    def trim(self) -> None:
        """Frees the large blocks that no tensor uses."""
        self.library.warpcheck_trim()

    def held_bytes(self) -> int:
        return self.library.warpcheck_held_bytes()


def driver_header_folder() -> Path:
    """Where `cuda.h` is. torch's own wheels have it, so a Triton kernel needs no toolkit."""
    folders = wheel_folders("include")
    with contextlib.suppress(WarpcheckError):
        if not any((folder / "cuda.h").exists() for folder in folders):
            folders = [*find_toolkit().include_dirs, Path("/usr/include")]
    for folder in folders:
        if (folder / "cuda.h").exists():
            return folder
    raise WarpcheckError("cuda.h was not found. Install the CUDA toolkit and set CUDA_HOME to its folder.")


def _avoid_what_a_pluggable_allocator_lacks() -> None:
    """Disable memory statistics and cuDNN's benchmark mode, which raise with a custom allocator."""
    torch.backends.cudnn.benchmark = False
    type(torch.backends.cudnn).benchmark = False  # type: ignore[attr-defined]
    bindings: Any = torch._C
    bindings._set_cudnn_benchmark = lambda enabled: None
    bindings._cuda_memoryStats = lambda device: {}
    bindings._cuda_resetPeakMemoryStats = bindings._cuda_resetAccumulatedMemoryStats = lambda device: None
