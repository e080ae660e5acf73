"""Loads a definition's reference and a solution's kernel."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from warpcheck.formats.base import Side
from warpcheck.formats.benchmark import importing_kernel
from warpcheck.formats.definitions.calling import PACKAGE, calling_lines, entry_lines
from warpcheck.formats.definitions.definition import Definition
from warpcheck.formats.definitions.solution import Solution
from warpcheck.formats.float4 import supply_products
from warpcheck.formats.running import blaming, compiled, describe, new_module
from warpcheck.formats.script import read_script
from warpcheck.inputs.modules import parameter_names
from warpcheck.model.errors import BrokenReference
from warpcheck.toolchain.cache import cached
from warpcheck.toolchain.keys import digest


class Reference:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        script = read_script(Path(f"{definition.path}#reference"), definition.reference, BrokenReference)
        if script.syntax_error is not None:
            raise BrokenReference(describe(script.syntax_error, script.path))
        if "float4_e2m1" in script.text or any(each.is_float4 for each in definition.inputs.values()):
            supply_products()
        self._names = vars(new_module(script.path))
        with blaming(BrokenReference, script.path, "the reference fails on import"):
            exec(compiled(script.statements, script.path), self._names)
        taken, inputs = list(parameter_names(self._function("run"))), list(definition.inputs)
        if taken != inputs and set(taken) == set(inputs):
            order = f"are passed in their order, and the reference's `run` takes {', '.join(taken)}"
            raise BrokenReference(f"{definition.path}: `inputs` {order}")
        self.run = _bound(calling_lines(definition, None), run=self._function("run"))["kernel"]
        self.make_inputs = self._function(definition.input_maker) if definition.input_maker else None

    def _function(self, name: str) -> Callable[..., Any]:
        if not callable(self._names.get(name)):
            raise BrokenReference(f"{self._definition.path}: `reference` defines no function `{name}`")
        return self._names[name]


def load_solution(definition: Definition, solution: Solution) -> Side:
    for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
        del sys.modules[name]
    folder = _written(solution)
    with importing_kernel(solution.path, solution.dependencies):
        return _bound([*entry_lines(solution), *calling_lines(definition, solution)], folder=folder)["kernel"]


def _written(solution: Solution) -> Path:
    """Compilers and Triton need files. The same sources get the same folder, and so are built once."""

    def write(folder: Path) -> Path:
        for name, text in solution.sources.items():
            file = folder / PACKAGE / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8", errors="backslashreplace")
        return folder / PACKAGE / solution.entry_file

    entry = cached(digest(ascii((solution.sources, str(solution.entry_file)))), write)
    return entry.parents[len(solution.entry_file.parts) - 1]


def _bound(lines: list[str], **given: Any) -> dict[str, Any]:
    names = {"sys": sys, "torch": torch, **given}
    exec(compile("\n".join(lines), "<call>", "exec"), names)
    return names
