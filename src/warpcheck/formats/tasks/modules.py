"""Imports a task's files under the names that it gives them, from where they lie."""

import ast
import sys
from collections.abc import Mapping
from functools import partial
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
from warpcheck.formats.tasks.snippets import defined
from warpcheck.formats.tasks.task import Task
from warpcheck.model.errors import BrokenKernel, BrokenReference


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
        if _has_float4(task):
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
        reference, restored = self.function("ref_kernel"), defined("restored")
        return lambda data: reference(restored(data))

    def kernel(self) -> Side:
        kernel, restored = self.custom_kernel(), defined("restored")
        if is_judged_by_its_check(self._task):
            return partial(defined("judged"), kernel, self.function("check_implementation"))
        return lambda data: kernel(restored(data))


def _has_float4(task: Task) -> bool:
    return any("float4_e2m1" in text_of(file) for file in task.modules.values())


def is_judged_by_its_check(task: Task) -> bool:
    """Whether the check never asks `ref_kernel`, as where it multiplies a factorization out again."""
    steps = halves.steps_of(read_script(task.modules["reference"], None, BrokenReference).statements)
    needed = halves.needed_for({"check_implementation"}, steps)
    is_own = any(isinstance(s.node, ast.FunctionDef) and "check_implementation" in s.binds for s in needed)
    return is_own and "ref_kernel" not in halves.bound_by(needed)
