"""Direct calls to the CUDA runtime, for where torch would raise or has no such function."""

import ctypes
from functools import cached_property

import torch

_EMPTY_KERNEL = b".version 6.3\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n"
_STACK_SIZE, _USUAL_STACK = 0, 1024


class Driver:
    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        # Use the copy of the runtime that torch loaded, since each copy keeps its own last error.
        self._runtime = ctypes.CDLL(f"libcudart.so.{cuda_major()}")
        self._runtime.cudaGetErrorString.restype = ctypes.c_char_p
        self._usleep = ctypes.CDLL(None).usleep

    def synchronize(self) -> int:
        """Wait for every stream, and return the error code, if any."""
        return self._runtime.cudaDeviceSynchronize()

    def take_last_error(self) -> int:
        return self._runtime.cudaGetLastError()

    def describe(self, code: int) -> str:
        return self._runtime.cudaGetErrorString(code).decode()

    @cached_property
    def empty_kernel(self) -> ctypes.c_void_p:
        """Null where it cannot be loaded."""
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        if not self._driver.cuModuleLoadData(ctypes.byref(module), _EMPTY_KERNEL):
            self._driver.cuModuleGetFunction(ctypes.byref(function), module, b"nothing")
        return function

    def accepts_an_empty_grid(self) -> bool:
        """The driver refuses such a launch, unless something has put another in its place."""
        return not self._driver.cuLaunchKernel(self.empty_kernel, *[0] * 7, None, None, None)

    def shrink_stacks(self) -> None:
        """The driver grows every thread's stack for a kernel that spills, and keeps those gigabytes."""
        size = ctypes.c_size_t()
        if not self._driver.cuCtxGetLimit(ctypes.byref(size), _STACK_SIZE) and size.value > _USUAL_STACK:
            self._driver.cuCtxSetLimit(_STACK_SIZE, ctypes.c_size_t(_USUAL_STACK))

    def delay(self, stream: torch.cuda.Stream, seconds: float) -> None:
        """Stall a stream with a host function, which leaves the GPU free for other workers."""
        handle, microseconds = ctypes.c_void_p(stream.cuda_stream), ctypes.c_void_p(int(seconds * 1e6))
        if code := self._driver.cuLaunchHostFunc(handle, self._usleep, microseconds):
            raise RuntimeError(f"CUDA error: {self.describe(code)}")


def cuda_major() -> str:
    return str(torch.version.cuda).split(".")[0]
