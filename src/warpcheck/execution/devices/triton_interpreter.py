"""Makes Triton's interpreter behave like a GPU, and report the kernels for which it cannot."""

import math
import traceback
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch
import triton
from torch.utils._pytree import tree_leaves
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import interpreter

from warpcheck.execution.devices.pretend_cuda import PROPERTIES
from warpcheck.execution.devices.triton_libdevice import supply_libdevice
from warpcheck.execution.devices.triton_record import record, refuse
from warpcheck.model.errors import Unsupported
from warpcheck.model.observation import DeviceFault
from warpcheck.model.vocabulary import Kind

# What each builder method does, and the positions of its pointers and its mask.
_ACCESSES = {
    "create_masked_load": ("read", 0, 1),
    "create_masked_store": ("write", 0, 2),
    "create_atomic_rmw": ("write", 1, 3),
}
_ELEMENTS_A_STEP = 16384
_TF32_BITS = np.uint32(0xFFFFE000)

# The memory of the running launch's tensors, or None once it has made a pointer from an integer.
_extents: list[tuple[int, int]] | None = None


class _Stopped(Exception):
    """Ends a launch for a reason that `record` holds."""


def patch_interpreter() -> None:
    builder = interpreter.InterpreterBuilder
    for name, (verb, pointers, mask) in _ACCESSES.items():
        _before(builder, name, lambda *args, v=verb, p=pointers, m=mask: _check_access(v, args[p], args[m]))
    _around(builder, "set_grid_idx", _start_in_the_case_s_order)
    _before(builder, "create_int_to_ptr", _forget_extents)
    for name in ("cast_impl", "create_fp_to_fp"):
        _before(builder, name, lambda source, dtype, *rest: _require_exact(dtype.scalar))
    _around(builder, "create_dot", _dot_in_tf32)
    _around(interpreter.GridExecutor, "__call__", _watch_launch)
    _around(interpreter, "_patch_lang_tensor", _mend_scalar_index)
    supply_libdevice()
    triton.runtime.driver.set_active(_PretendDriver())


def _around(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` takes the place of a function, which it gets as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _before(owner: type, name: str, check: Callable[..., None]) -> None:
    method = getattr(owner, name)

    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        check(*args)
        return method(self, *args, **kwargs)

    setattr(owner, name, checked)


def _start_in_the_case_s_order(start_program: Callable[..., None], builder: Any, *index: int) -> None:
    _spend(1)
    mirrored = (size - 1 - at for size, at in zip(builder.grid_dim, index, strict=True))
    start_program(builder, *(index if record.conditions.schedule == "forward" else mirrored))


def _watch_launch(launch: Callable[..., None], executor: Any, /, *args: Any, **kwargs: Any) -> None:
    global _extents
    leaves = [getattr(leaf, "base", leaf) for leaf in tree_leaves((args, kwargs))]
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    for tensor in tensors:
        _require_exact(tensor.dtype)
    storages = [tensor.untyped_storage() for tensor in tensors]
    _extents = [(storage.data_ptr(), storage.data_ptr() + storage.nbytes()) for storage in storages]
    record.launches += 1
    if record.conditions.skip_launches:
        return
    try:
        with np.errstate(all="ignore"):
            launch(executor, *args, **kwargs)
    except interpreter.InterpreterError as error:
        _explain(error)


def _explain(error: BaseException) -> NoReturn:
    """Raise the error that a GPU would give, or else report a limit of the interpreter."""
    while error.__cause__ is not None:
        error = error.__cause__
    origin = traceback.extract_tb(error.__traceback__)[-1]
    if origin.name == "_new_static_assert":
        raise CompileTimeAssertionFailure(None, None, str(error)) from None
    by_front_end = origin.filename.endswith(("language/semantic.py", "language/core.py", "triton/_utils.py"))
    # The interpreter loses track of what is constant, where the compiler may not.
    is_in_doubt = "@triton.jit" in str(error) or "constexpr" in str(error)
    is_rejected = by_front_end and isinstance(error, ValueError) and not is_in_doubt
    if is_rejected or isinstance(error, _Stopped | Unsupported | NameError):
        raise error from None
    refuse(f"Triton's interpreter cannot run this kernel: {type(error).__name__}: {error}")


def _require_exact(dtype: object) -> None:
    if any(name in str(dtype) for name in ("bfloat16", "bf16", "float8", "fp8")):
        refuse(f"Triton's interpreter computes {str(dtype).removeprefix('torch.')} wrongly")


def _spend(steps: int) -> None:
    record.steps_left -= steps
    if record.steps_left < 0:
        record.unaffordable = "over the step budget of Triton's interpreter"
        raise _Stopped(record.unaffordable)


def _forget_extents(*args: Any) -> None:
    global _extents
    _extents = None


def _check_access(verb: str, pointers: Any, mask: Any) -> None:
    _spend(math.ceil(pointers.data.size / _ELEMENTS_A_STEP))
    if _extents is None:
        return
    active = np.broadcast_to(getattr(mask, "data", mask), pointers.data.shape).astype(bool)
    addresses = pointers.data[active]
    for start, end in _extents:
        addresses = addresses[(addresses < start) | (addresses >= end)]
    if addresses.size:
        frames = [frame for frame in traceback.extract_stack() if "/triton/" not in frame.filename]
        site = next(frame for frame in reversed(frames) if frame.filename != __file__)
        message = f"a {verb} outside every tensor that was passed to `{site.name}`"
        record.fault = record.fault or DeviceFault(
            Kind.OUT_OF_BOUNDS, message, (f"{site.filename}:{site.lineno}",)
        )
        raise _Stopped(message)


def _dot_in_tf32(
    dot: Callable[..., Any], builder: Any, a: Any, b: Any, total: Any, precision: Any, *rest: Any
) -> Any:
    """On a GPU, a float32 `tl.dot` drops 13 bits of its operands unless it is told not to."""

    def cut(operand: Any) -> Any:
        if operand.data.dtype != np.float32:
            return operand
        bits = np.ascontiguousarray(operand.data).view(np.uint32) & _TF32_BITS
        return interpreter.TensorHandle(bits.view(np.float32), operand.dtype)

    if precision.name == "TF32":
        a, b = cut(a), cut(b)
    return dot(builder, a, b, total, precision, *rest)


def _mend_scalar_index(patch: Callable[..., None], tensor: Any, *scope: Any) -> None:
    """numpy 2.4 refuses `int()` of a one-element array, which every loop with a runtime bound needs."""
    patch(tensor, *scope)
    tensor.__index__ = lambda self: int(self.handle.data.item())


class _PretendDriver:
    """Answers what files ask about the GPU while they are imported."""

    utils = SimpleNamespace(
        get_device_properties=lambda device: {
            "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
            "max_num_regs": PROPERTIES.regs_per_multiprocessor,
            "multiprocessor_count": PROPERTIES.multi_processor_count,
            "warpSize": 32,
        }
    )

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"Triton's `driver.active.{name}` needs a GPU")
