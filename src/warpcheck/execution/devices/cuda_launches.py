"""Reads what `csrc/launches.cpp` saw of the kernel's own launches."""

import ctypes

from warpcheck.execution.devices.native import load_native


class LaunchReport(ctypes.Structure):
    _fields_ = (
        ("own_launches", ctypes.c_int64),
        ("unattributed_launches", ctypes.c_int64),
        ("replaced_launches", ctypes.c_int64),
        ("replacement", ctypes.c_void_p),
        ("launch_error", ctypes.c_int),
        ("error_reached_torch", ctypes.c_bool),
        ("out_of_memory", ctypes.c_bool),
        ("allocated_memory", ctypes.c_bool),
        ("watching_stream", ctypes.c_bool),
        ("used_default_stream", ctypes.c_bool),
        ("used_other_stream", ctypes.c_bool),
        ("failed_launch", ctypes.c_char * 512),
        ("kernels", ctypes.c_char * 16384),
    )

    def clear(self) -> None:
        ctypes.memset(ctypes.byref(self), 0, ctypes.sizeof(self))


def watch_launches(cupti: str) -> LaunchReport | None:
    """A report that the C++ side keeps up to date, or None if CUPTI is unavailable."""
    try:
        ctypes.CDLL(cupti, ctypes.RTLD_GLOBAL)
    except OSError:
        return None
    start = load_native("launches").warpcheck_watch_launches
    start.restype = ctypes.c_void_p
    address = start()
    return LaunchReport.from_address(address) if address else None
