"""Triton's compiles on a GPU: each is reported, and made by one process of the machine while the others wait.

An assistant's worker does not wait. It leaves out its launches from there on, and compiles the kernels that
nobody has begun, so that the dozen kernels of one call are compiled side by side.
"""

import fcntl
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from warpcheck.execution.tracing.recorder import recorder
from warpcheck.store.files import lock_path
from warpcheck.toolchain.activity import compiling
from warpcheck.toolchain.keys import digest


class _Hurry:
    is_on = has_left_out = False


@contextmanager
def without_waiting() -> Iterator[Callable[[], bool]]:
    """Yields a way to ask whether launches have been left out, which makes the results worthless."""
    _Hurry.is_on = True
    try:
        yield lambda: _Hurry.has_left_out
    finally:
        _Hurry.is_on = _Hurry.has_left_out = False


@functools.cache
def _claims() -> IO[bytes]:
    """Each compile locks one byte of this empty file, so that no lock files pile up."""
    return lock_path("triton-compiles").open("ab")


def share_compiles() -> None:
    from triton.runtime import build, jit

    # It builds a kernel's launcher.
    build._build = compiling(is_build=False)(build._build)
    compile_kernel, run = jit.JITFunction._do_compile, jit.JITFunction.run

    @compiling(is_build=False)
    def compile_once(function: Any, key: Any, *args: Any, **kwargs: Any) -> Any:
        place = int(digest(function.cache_key, str(key))[:15], 16)
        try:
            fcntl.lockf(_claims(), fcntl.LOCK_EX | fcntl.LOCK_NB * _Hurry.is_on, 1, place)
        except OSError:
            if not _Hurry.is_on:
                return compile_kernel(function, key, *args, **kwargs)
            _Hurry.has_left_out = True
            return None
        try:
            return compile_kernel(function, key, *args, **kwargs)
        finally:
            fcntl.lockf(_claims(), fcntl.LOCK_UN, 1, place)

    def run_and_record(function: Any, /, *args: Any, warmup: bool, **kwargs: Any) -> Any:
        kernel = run(function, *args, warmup=warmup or _Hurry.has_left_out, **kwargs)
        recorder.use_variant(getattr(kernel, "hash", ""))
        return kernel

    jit.JITFunction._do_compile, jit.JITFunction.run = compile_once, run_and_record
