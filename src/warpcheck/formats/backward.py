"""Reads from a kernel's source whether it has a backward pass of its own."""

import ast
import re
from contextlib import suppress
from pathlib import Path

from warpcheck.formats.script import Script, read_script
from warpcheck.model.errors import WarpcheckError

_REGISTERED = re.compile(r"\bregister_autograd\(|\btorch::autograd::Function<")


def defines_backward(script: Script, folder: Path | None) -> bool:
    """Also in the modules of `folder` that it imports."""
    scripts = [script, *(_imported(script, folder) if folder else ())]
    nodes = [node for each in scripts for statement in each.statements for node in ast.walk(statement)]
    applied = {
        ast.unparse(node.value).split(".")[-1]
        for node in nodes
        if getattr(node, "attr", "") == "apply" and isinstance(node, ast.Attribute)
    }
    functions = (node for node in nodes if isinstance(node, ast.ClassDef) and node.name in applied)
    has_own = any(_computes_gradients(member) for function in functions for member in function.body)
    return has_own or any(_REGISTERED.search(each.text) for each in scripts)


def _imported(script: Script, folder: Path) -> list[Script]:
    nodes = [node for statement in script.statements for node in ast.walk(statement)]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    found = []
    for name in dict.fromkeys(names):
        with suppress(WarpcheckError):
            found.append(read_script(folder / f"{name.replace('.', '/')}.py", None, WarpcheckError))
    return found


def _computes_gradients(member: ast.stmt) -> bool:
    """A stub only raises, or returns None, or hands its argument back."""
    if not (isinstance(member, ast.FunctionDef) and member.name == "backward"):
        return False
    returned = [node.value for node in ast.walk(member) if isinstance(node, ast.Return) and node.value]
    values = [
        each for value in returned for each in (value.elts if isinstance(value, ast.Tuple) else [value])
    ]
    given = {argument.arg for argument in member.args.args}
    has_work = any(
        isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp)
        for line in member.body
        for node in ast.walk(line)
    )
    return any(
        not isinstance(value, ast.Constant) and (has_work or getattr(value, "id", None) not in given)
        for value in values
    )
