"""Imports a task's files under the names that it gives them, from where they lie."""

import ast
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from warpcheck.formats import halves
from warpcheck.formats.base import Side
from warpcheck.formats.benchmark import importing_kernel
from warpcheck.formats.running import blaming, compiled, future_first, text_of
from warpcheck.formats.script import read_script
from warpcheck.formats.tasks.task import Task
from warpcheck.model.errors import BrokenKernel, BrokenReference

# A script needs these too, so they are text.
BY_ITS_CHECK = '''\
def judged(kernel, check):
    """Many results are right, so only the task's own check can tell."""
    def call(data):
        kept = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, data)
        verdict = check(kept, kernel(data))
        passes = verdict[0] if isinstance(verdict, tuple) else not verdict
        return {"check_implementation passes": bool(passes)}
    return call'''
FLOAT4_KEY = "float4 bytes"
WITH_FLOAT4 = f'''\
def with_float4(function):
    """A case holds each tensor of 4-bit floats as its bytes, alone in a dict."""
    is_marked = lambda each: type(each) is dict and {FLOAT4_KEY!r} in each
    viewed = lambda each: each[{FLOAT4_KEY!r}].view(torch.float4_e2m1fn_x2) if is_marked(each) else each
    return lambda data: function(torch.utils._pytree.tree_map(viewed, data, is_leaf=is_marked))'''


class _Finder(MetaPathFinder, Loader):
    def __init__(self, files: Mapping[str, Path], submission: str) -> None:
        self._files, self._submission = files, submission

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._files else None

    def exec_module(self, module: ModuleType) -> None:
        blame = BrokenKernel if module.__name__ == self._submission else BrokenReference
        script = read_script(self._files[module.__name__], None, blame)
        if script.syntax_error is not None:
            raise script.syntax_error
        module.__file__ = str(script.path)
        exec(compiled(future_first(script.statements), script.path), vars(module))


class Modules:
    def __init__(self, task: Task, submission: Path) -> None:
        self._task, self._submission = task, submission
        files = {**task.modules, task.submission: submission}
        sys.meta_path[:] = [
            _Finder(files, task.submission),
            *(f for f in sys.meta_path if type(f) is not _Finder),
        ]
        for name in files:
            sys.modules.pop(name, None)
        if has_float4(task):
            # Choosing a file's format must not import torch.
            from warpcheck.formats.float4 import supply_products

            supply_products()
        with blaming(BrokenReference, task.modules["reference"], "the reference fails on import"):
            self._reference = import_module("reference")

    def function(self, name: str) -> Side:
        if not callable(found := getattr(self._reference, name, None)):
            raise BrokenReference(f"{self._task.modules['reference']}: it defines no `{name}`")
        return found

    def custom_kernel(self) -> Side:
        with importing_kernel(self._submission):
            module = import_module(self._task.submission)
        if not callable(found := getattr(module, "custom_kernel", None)):
            raise BrokenKernel(f"{self._submission}: it defines no `custom_kernel`")
        return found

    def reference(self) -> Side:
        if is_judged_by_its_check(self._task):
            return lambda data: {"check_implementation passes": True}
        return self._taking_cases(self.function("ref_kernel"))

    def kernel(self) -> Side:
        kernel = self.custom_kernel()
        if is_judged_by_its_check(self._task):
            kernel = _defined(BY_ITS_CHECK, "judged")(kernel, self.function("check_implementation"))
        return self._taking_cases(kernel)

    def _taking_cases(self, side: Side) -> Side:
        return with_float4(side) if has_float4(self._task) else side


def _defined(source: str, name: str) -> Side:
    names: dict[str, Any] = {"torch": import_module("torch")}
    exec(compile(source, "<call>", "exec"), names)
    return names[name]


def with_float4(side: Side) -> Side:
    return _defined(WITH_FLOAT4, "with_float4")(side)


def has_float4(task: Task) -> bool:
    return any("float4_e2m1" in text_of(file) for file in task.modules.values())


def is_judged_by_its_check(task: Task) -> bool:
    """Whether the check never asks `ref_kernel`, as where it multiplies a factorization out again."""
    steps = halves.steps_of(read_script(task.modules["reference"], None, BrokenReference).statements)
    needed = halves.needed_for({"check_implementation"}, steps)
    is_own = any(isinstance(s.node, ast.FunctionDef) and "check_implementation" in s.binds for s in needed)
    return is_own and "ref_kernel" not in halves.bound_by(needed)
