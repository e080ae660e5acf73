"""Launches a kernel in the interpreter, and turns what goes wrong into a refusal or a limit of ours."""

import functools
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NoReturn

import numpy as np
import torch
import triton
import triton.language as tl
from torch.utils._python_dispatch import _disable_current_modes
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter, jit
from triton.tools.tensor_descriptor import TensorDescriptor

from warpcheck.execution.devices.triton_interpreter import compiler
from warpcheck.execution.devices.triton_interpreter.builder import builder
from warpcheck.execution.devices.triton_interpreter.driver import PretendDriver
from warpcheck.execution.devices.triton_interpreter.language import patch_language
from warpcheck.execution.devices.triton_interpreter.loops import is_toolkit
from warpcheck.execution.devices.triton_interpreter.programs import (
    Dropped,
    Programs,
    Refused,
    SampledPrograms,
    Stopped,
    running,
)
from warpcheck.execution.devices.triton_interpreter.replay import tensor_of
from warpcheck.execution.devices.triton_interpreter.syntax import rewrite_kernels
from warpcheck.execution.devices.triton_interpreter.tracing import note_launch
from warpcheck.execution.devices.triton_interpreter.values import adopt_values, made
from warpcheck.execution.devices.triton_record import record, refuse
from warpcheck.execution.devices.triton_tuning import take_rerun
from warpcheck.execution.tracing.python import tracing
from warpcheck.model.errors import Unsupported

_STEPS_OF_A_LAUNCH = 50


def patch_interpreter() -> None:
    triton.runtime.driver.set_active(PretendDriver())
    adopt_values()
    patch_language()
    rewrite_kernels()
    interpreter.InterpretedFunction.run = _run
    interpreter.InterpretedFunction.__call__ = lambda self, *args, **kwargs: self.rewrite()(*args, **kwargs)


class _NoBinary:
    """What a launch returns in place of the compiled kernel."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse(f"a compiled Triton kernel's `{name}` needs a GPU")


def _run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> _NoBinary:
    is_rerun = take_rerun() and not kernel.pre_run_hooks
    if warmup:
        return _NoBinary()
    with tracing(is_wanted=False):
        for hook in kernel.pre_run_hooks:
            hook(*args, **kwargs)
        question = compiler.Question(kernel, args, kwargs)
        question.require_accepted()
    grid = tuple(grid(question.arguments) if callable(grid) else grid)
    if record.captured is None:
        _launch(question, grid, is_rerun=is_rerun)
    else:
        record.captured.append(lambda: _launch(question, grid, is_rerun=False))
    return _NoBinary()


def _launch(question: compiler.Question, grid: tuple[Any, ...], *, is_rerun: bool) -> None:
    with np.errstate(all="ignore"), tracing(is_wanted=False):
        leaves = list(_leaves(tuple(question.arguments.values())))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        record.launches += 1
        if record.conditions.skip_launches:
            return
        if record.knowledge is not None and not record.conditions.effort:
            record.knowledge.leave_out_launch(tensors)
            return
        if is_rerun and record.knowledge is None and running.is_idempotent:
            return
        programs = Programs() if record.knowledge is None else SampledPrograms(tensors)
        running.begin(programs, tensors, question.front_end_refusal)
        programs.set_grid(*grid[:3], *[1] * (3 - len(grid)))
        builder.grid_dim, builder.warps = programs.grid, question.warps
        run = _run_sample if isinstance(programs, SampledPrograms) else _run_all
        try:
            run(functools.partial(_run_program, question.kernel, _parameters(question)))
        except Exception as error:
            _explain(error)
        finally:
            note_launch(question.kernel.__name__, programs.grid, leaves)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for each in value:
            yield from _leaves(each)
    else:
        yield value.base if isinstance(value, TensorDescriptor | jit.TensorWrapper) else value


def _run_all(run_program: Callable[[], None]) -> None:
    running.unpaid += _STEPS_OF_A_LAUNCH
    _, down, deep = running.programs.grid
    for number in range(math.prod(running.programs.grid)):
        builder.grid_idx = running.programs.start(
            (number // deep // down, number // deep % down, number % deep)
        )
        run_program()


def _run_sample(run_program: Callable[[], None]) -> None:
    programs = running.programs
    assert isinstance(programs, SampledPrograms)
    with _disable_current_modes(), ExitStack() as stack:
        stack.callback(programs.end)
        for _ in range(math.prod(programs.grid)):
            try:
                builder.grid_idx = programs.start(())
                run_program()
            except Exception as error:
                is_excused = programs.is_guessing or isinstance(error, Dropped)
                was_running = programs.end_program(has_finished=False)
                if not is_excused:
                    raise
                if not was_running:
                    return


def _run_program(kernel: Any, parameters: dict[str, Any]) -> None:
    kernel.rewrite()(**parameters)
    running.spend(0)


def _parameters(question: compiler.Question) -> dict[str, Any]:
    given = zip(question.arguments.items(), question.specialization, strict=True)
    return {name: _converted(value, kind) for (name, value), (kind, _) in given}


def _converted(value: Any, kind: Any) -> Any:
    """An argument with the type that the compiler gives it: a float is a float32, and a 1 a constant."""
    if kind == "constexpr":
        return value.value if isinstance(value, tl.constexpr) else value
    if isinstance(value, tuple):
        items = [_converted(*each) for each in zip(value, kind, strict=True)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, TensorDescriptor):
        base = _converted(value.base, jit.mangle_type(value.base))
        return TritonSemantic(builder).make_tensor_descriptor(
            base, value.shape, value.strides, value.block_shape, value.padding
        )
    return tensor_of(made(np.array([value.data_ptr() if hasattr(value, "data_ptr") else value]), _type(kind)))


@functools.cache
def _type(name: str) -> Any:
    return tl.str_to_ty(name, None)


def _explain(error: Exception) -> NoReturn:
    """Raise the error that a GPU would give, or else report a limit of the interpreter."""
    if isinstance(error, Stopped | CompileTimeAssertionFailure):
        raise error from None
    if isinstance(error, Refused):
        raise error.args[0] from None
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [at for at, (frame, _) in enumerate(frames) if not is_toolkit(frame)]
    place = "".join(f", at {frames[at][0].f_code.co_filename}:{frames[at][1]}" for at in own[-1:])
    if isinstance(error, Unsupported):
        record.unsupported = None
        refuse(f"{error}{place}")
    if (refusal := running.front_end_refusal()) is not None:
        raise refusal from None
    called = [
        frame.f_code.co_name
        for frame, _ in frames[own[-1] if own else 0 :]
        if frame.f_globals.get("__name__", "").startswith("triton.language")
        and frame.f_code.co_name != "wrapper"
    ]
    what = f"`{called[0]}`" if called else "this kernel"
    refuse(f"Triton's interpreter cannot run {what}{place}: {type(error).__name__}: {error}")
