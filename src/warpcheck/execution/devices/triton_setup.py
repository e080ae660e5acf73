"""Prepares Triton for checking, without importing it. Nothing here needs it to be installed."""

import functools
import os
import sys
from contextlib import ExitStack, suppress

from warpcheck.execution.devices import triton_tuning
from warpcheck.execution.devices.import_hooks import after_import
from warpcheck.toolchain.activity import compiling


@functools.cache
def prepare_triton(*, interpret: bool) -> None:
    """Call before any user code. `interpret` is for a process in which `pretend_cuda` is on."""
    # Triton reads this when it is imported, and a user's own setting must not decide the device.
    os.environ["TRITON_INTERPRET"] = str(int(interpret))
    after_import("triton", triton_tuning.take_over_autotuning)
    after_import("triton", _patch_interpreter if interpret else _share_compiles)
    after_import("torch._dynamo", _report_torch_compiles)


@functools.cache
def has_triton_kernels() -> bool:
    """Whether the file that was loaded has brought any. torch imports Triton for its own ends too."""
    names = [name for name in sys.modules if name.partition(".")[0] not in ("torch", "triton")]
    values = (value for name in names for value in list(getattr(sys.modules[name], "__dict__", {}).values()))
    homes = (str(type(value).__module__) for value in values)
    return "triton" in sys.modules and any(home.startswith("triton.runtime") for home in homes)


def _patch_interpreter() -> None:
    import triton
    from triton.runtime.interpreter import InterpretedFunction

    from warpcheck.execution.devices.triton_record import refuse

    try:
        from warpcheck.execution.devices.triton_interpreter.launch import patch_interpreter

        patch_interpreter()
    except (ImportError, AttributeError, TypeError) as error:
        # We rely on its internals. A release in which they differ must not look like a broken kernel.
        reason = f"warpcheck cannot run the interpreter of Triton {triton.__version__}: {error}"
        InterpretedFunction.run = lambda *args, **kwargs: refuse(reason)


def _share_compiles() -> None:
    from warpcheck.execution.devices.triton_compiles import share_compiles

    # We rely on its internals. A release in which they differ compiles as it would without us.
    with suppress(ImportError, AttributeError):
        share_compiles()


def _report_torch_compiles() -> None:
    from torch._dynamo.callback import callback_handler

    stretch = ExitStack()
    callback_handler.register_start_callback(lambda event: stretch.enter_context(compiling(is_build=False)))
    callback_handler.register_end_callback(lambda event: stretch.close())
