"""Reads from a kernel's source whether it has a backward pass of its own."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from warpcheck.formats.script import Script, read_script
from warpcheck.model.errors import WarpcheckError

_REGISTERED = re.compile(r"\bregister_autograd\(|\btorch::autograd::Function<")


def defines_backward(script: Script, folder: Path | None) -> bool:
    """Also in the modules of `folder` that it imports."""
    scripts = [script, *(_imported(script, folder, {script.path}) if folder else ())]
    nodes = [node for each in scripts for statement in each.statements for node in ast.walk(statement)]
    applied = {
        ast.unparse(node.value).split(".")[-1]
        for node in nodes
        if getattr(node, "attr", "") == "apply" and isinstance(node, ast.Attribute)
    }
    functions = (node for node in nodes if isinstance(node, ast.ClassDef) and node.name in applied)
    has_own = any(_computes_gradients(member) for function in functions for member in function.body)
    return has_own or any(_REGISTERED.search(each.text) for each in scripts)


def _imported(script: Script, root: Path, seen: set[Path]) -> Iterator[Script]:
    for node in (node for statement in script.statements for node in ast.walk(statement)):
        for path in _files_of(node, script.path, root):
            if path not in seen and path.is_file():
                seen.add(path)
                with suppress(WarpcheckError):
                    yield (found := read_script(path, None, WarpcheckError))
                    yield from _imported(found, root, seen)


def _files_of(node: ast.AST, file: Path, root: Path) -> list[Path]:
    """Those that an import may mean."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    if isinstance(node, ast.ImportFrom):
        root = file.absolute().parents[: node.level][-1] if node.level else root
        root = root.joinpath(*(node.module or "").split("."))
    modules = [root, *(root.joinpath(*alias.name.split(".")) for alias in node.names)]
    return [path for module in modules for path in (Path(f"{module}.py"), module / "__init__.py")]


def _computes_gradients(member: ast.stmt) -> bool:
    """A stub only raises, or returns None."""
    if not (isinstance(member, ast.FunctionDef) and member.name == "backward"):
        return False
    returned = [node.value for node in ast.walk(member) if isinstance(node, ast.Return) and node.value]
    parts = (part for value in returned for part in ast.walk(value))
    return any(isinstance(part, ast.Name) for part in parts)
