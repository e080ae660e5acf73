"""A script that prints what the CUDA driver sees, as JSON.

It runs in a process of its own, because one that has started the driver can no longer fork workers.
"""

import ctypes
import json


def query() -> dict[str, object]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"status": None, "error": "the driver's library, libcuda.so.1, cannot be loaded"}
    if status := driver.cuInit(0):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        return {"status": status, "error": f"the driver says: {(text.value or b'?').decode()} ({status})"}
    version, count, device = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGetCount(ctypes.byref(count))
    names, memories = [], []
    for index in range(count.value):
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        names.append(name.value.decode())
        memories.append(memory.value)
    return {"status": 0, "version": version.value, "names": names, "memories": memories}


if __name__ == "__main__":
    print(json.dumps(query()))
