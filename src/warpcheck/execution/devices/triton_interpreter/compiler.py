"""Asks Triton's real compiler about a launch, since the interpreter runs much that would never compile."""

import functools
import inspect
import json
import os
import select
import warnings
from collections.abc import Callable, Hashable
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any

from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime import jit
from triton.runtime.errors import OutOfResources, PTXASError

from warpcheck.execution.devices.triton_interpreter.builder import BACKEND, builder
from warpcheck.execution.devices.triton_interpreter.compiling import Answer, answer_about
from warpcheck.execution.devices.triton_record import record
from warpcheck.execution.workers.forking import fork
from warpcheck.toolchain.activity import compiling, forget_listeners


def _worded(kind: Any, message: str) -> Exception:
    """Given no source to quote, Triton's error would begin by saying so."""
    error = kind(None, None, message)
    error.message = message
    return error


_MOST_SECONDS = 600
# The autotuner drops a configuration for the last three, so they keep their types.
_REFUSALS: dict[str, Callable[..., Exception]] = {
    "front end": functools.partial(_worded, CompilationError),
    "pass": RuntimeError,
    "static assertion": functools.partial(_worded, CompileTimeAssertionFailure),
    "ptxas": PTXASError,
    "resources": OutOfResources,
}
_OPTIONS = frozenset(each.name for each in fields(builder.options))

_settled: dict[object, set[tuple[str, ...]]] = {}
"""For each function, the dtypes of its tensors that the compiler has accepted, or cannot be asked about."""
_answers: dict[Hashable, Answer] = {}


@functools.cache
def _binder(function: Callable[..., Any], unspecialized: tuple[Any, ...]) -> Callable[..., Any]:
    """Triton's own, which takes a launch's arguments apart."""
    signature = inspect.signature(function)
    parameters = [
        jit.KernelParam(at, each, *(at in listed or each.name in listed for listed in unspecialized))
        for at, each in enumerate(signature.parameters.values())
    ]
    return jit.create_function_from_signature(signature, parameters, BACKEND)


@dataclass
class Question:
    """One launch. Making it raises what a GPU's launch would for a wrong argument or option."""

    kernel: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        lists = ("do_not_specialize", "do_not_specialize_on_alignment")
        bind = _binder(self.kernel.fn, tuple(tuple(self.kernel.kwargs.get(name) or ()) for name in lists))
        self.arguments, self.specialization, options = bind(*self.args, **self.kwargs)
        if unknown := options.keys() - _OPTIONS:
            raise KeyError(f"Keyword argument {min(unknown)} was specified but unrecognised")
        self.warps: int = BACKEND.parse_options(options).num_warps
        self._options = options

    def require_accepted(self) -> None:
        """A refusal may hold only for these sizes and types, so it settles nothing about the next launch."""
        dtypes = tuple(kind for kind, *_ in self.specialization if str(kind).startswith("*"))
        if dtypes in (accepted := _settled.setdefault(self.kernel.fn, set())):
            return
        # Other dtypes are refused for their types, which the quick front end checks.
        if (refusal := self._refusal(is_whole=not accepted)) is not None:
            raise refusal
        accepted.add(dtypes)

    def front_end_refusal(self) -> Exception | None:
        return self._refusal(is_whole=False)

    def _refusal(self, *, is_whole: bool) -> Exception | None:
        key = self.kernel.fn, repr((self.specialization, self._options)), is_whole
        if key not in _answers:
            _answers[key] = _in_a_child(lambda: answer_about(self.kernel, self.args, self.kwargs, is_whole))
        kind, *details = _answers[key]
        if kind == "unknown":
            record.note(f"Triton's compiler could not be asked about `{self.kernel.__name__}`: {details[0]}")
        return _REFUSALS[kind](*details) if kind in _REFUSALS else None


def _in_a_child(work: Callable[[], Answer]) -> Answer:
    """The compiler needs Triton as it was before we patched it, and may crash."""
    try:
        child = fork()
    except OSError as error:
        return ["unknown", str(error)]
    if not child.pid:
        try:
            forget_listeners()
            with child.pipe, warnings.catch_warnings(action="ignore"):
                child.pipe.write(json.dumps(work()).encode())
        finally:
            os._exit(0)
    with closing(child), compiling(is_build=False):
        if not select.select([child.pipe], [], [], _MOST_SECONDS)[0]:
            return ["unknown", f"it took more than {_MOST_SECONDS} s"]
        return json.loads(child.pipe.read() or '["unknown", "it crashed"]')
