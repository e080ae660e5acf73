"""Follows a pair file's imports into the modules beside it, so that constants there can vary too."""

import ast
from collections.abc import Sequence
from pathlib import Path

from warpcheck.formats import halves
from warpcheck.formats.script import read_script
from warpcheck.model.errors import WarpcheckError

_MAX_DEPTH = 3


def with_siblings(steps: Sequence[halves.Step], folder: Path, depth: int = _MAX_DEPTH) -> list[halves.Step]:
    """The steps, with each `from sibling import names` replaced by the steps that make those names."""
    expanded: list[halves.Step] = []
    for step in steps:
        own = _sibling_steps(step.node, folder, depth) if depth else None
        others = _defined_by([*expanded, *steps[steps.index(step) + 1 :]]) if own else set()
        # Inlining puts two modules in one namespace, so do it only if no names clash.
        expanded += own if own and not (_defined_by(own) - step.binds) & others else [step]
    return expanded


def _sibling_steps(node: ast.stmt, folder: Path, depth: int) -> list[halves.Step] | None:
    if not isinstance(node, ast.ImportFrom) or node.level or any(alias.asname for alias in node.names):
        return None
    try:
        script = read_script(folder / f"{str(node.module).replace('.', '/')}.py", None, WarpcheckError)
    except WarpcheckError:
        return None
    steps = with_siblings(halves.steps_of(script.statements), folder, depth - 1)
    bound = halves.bound_by(steps)
    names = bound if node.names[0].name == "*" else {alias.name for alias in node.names}
    if script.syntax_error is not None or not names <= bound:
        return None
    needed = halves.needed_for(names, steps)
    needed = [step for step in needed if getattr(step.node, "module", "") != "__future__"]
    for step in needed:
        for part in ast.walk(step.node):
            # They will run as this file's, so an error in them points at the import.
            ast.copy_location(part, node)
    return needed


def _defined_by(steps: Sequence[halves.Step]) -> set[str]:
    return halves.bound_by(step for step in steps if not isinstance(step.node, ast.Import | ast.ImportFrom))
