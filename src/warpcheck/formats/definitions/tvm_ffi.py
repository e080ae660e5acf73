"""Builds and calls a solution with a TVM-FFI binding, against our stand-in for that library's headers."""

import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from warpcheck.model.errors import BrokenKernel, Unsupported
from warpcheck.toolchain.library import CudaLibrary

_INCLUDE = Path(__file__).with_name("include")
_END, _TENSOR, _INTEGER, _REAL = range(4)
_DTYPE_CODES = {
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "bool": 6,
    "float8_e4m3fn": 10,
    "float8_e5m2": 12,
}
_OUR_GAP = re.compile(r"(error|undefined)\b[^\n]*(\btvm|TVM|warpcheck_ffi|\bk?DL[A-Z])")


def entry_point(folder: Path, units: Sequence[str], name: str) -> Callable[..., None]:
    paths = [folder / unit for unit in units]
    uses_cublas = any("cublas" in file.read_text("utf-8") for file in folder.rglob("*.*") if file.is_file())
    library = CudaLibrary(*paths, flags=[f"-I{_INCLUDE}", f"-I{folder}"], link=["cublas"] * uses_cublas)

    def run(*arguments: Any) -> None:
        try:
            library.call(
                f"warpcheck_ffi_{name}", (*(word for each in arguments for word in _words(each)), _END)
            )
        except BrokenKernel as error:
            if str(error).startswith("there is no `extern"):
                raise BrokenKernel(f"no source exports `{name}` with TVM_FFI_DLL_EXPORT_TYPED_FUNC") from None
            if _OUR_GAP.search(str(error)):
                raise Unsupported(f"it may use more of TVM-FFI than warpcheck has: {error}") from None
            raise

    return run


def _words(value: Any) -> list[int]:
    if isinstance(value, float):
        return [_REAL, *struct.unpack("q", struct.pack("d", value))]
    if not isinstance(value, torch.Tensor):
        return [_INTEGER, int(value)]
    dtype = str(value.dtype).removeprefix("torch.")
    if (code := _DTYPE_CODES.get(dtype, _DTYPE_CODES.get(dtype.rstrip("0123456789")))) is None:
        raise Unsupported(f"warpcheck cannot pass a tensor of {dtype} through TVM-FFI")
    about = [value.data_ptr(), value.get_device(), code, 8 * value.itemsize, value.dim()]
    return [_TENSOR, *about, *value.shape, *value.stride()]
