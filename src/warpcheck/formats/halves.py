"""Tells a pair file's reference from its kernel, so that the reference runs none of the kernel's code."""

import ast
import dis
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType

REFERENCE_NAMES = ("Model", "get_inputs", "get_init_inputs")
_COMPOUND = (ast.If, ast.For, ast.While, ast.With, ast.Try)
_IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True, eq=False)
class Step:
    """A top-level statement, with the global names that it and the functions in it touch."""

    node: ast.stmt
    binds: frozenset[str]
    reads: frozenset[str]
    changes: frozenset[str]
    """Names whose objects it may alter, as `sizes.append(3)` does."""


def steps_of(statements: Iterable[ast.stmt]) -> list[Step]:
    return [_step(node) for statement in statements if not _is_main(statement) for node in _split(statement)]


def bound_by(steps: Iterable[Step]) -> set[str]:
    return {name for step in steps for name in step.binds}


def read_by(steps: Iterable[Step]) -> set[str]:
    return {name for step in steps for name in step.reads}


def borrowed_by(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that a file reads and does not define."""
    steps = steps_of(statements)
    return read_by(steps) - bound_by(steps)


def needed_for(names: Iterable[str], steps: Sequence[Step]) -> list[Step]:
    """The steps that `names` depend on, in the file's order.

    The kernel's half often redefines the reference's names, so it only supplies those that are missing.
    """
    first_half = steps[: _end_of_reference(steps)]
    own = bound_by(first_half)
    modules = bound_by(step for step in steps if isinstance(step.node, _IMPORTS))
    kept = {step for step in first_half if _prepares_imports(step)}
    waiting, seen = [*names, *read_by(kept)], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        for step in first_half if name in own else steps:
            if name in step.binds or (name in step.changes and name not in modules):
                kept.add(step)
                waiting.extend(step.reads)
    return [step for step in steps if step in kept]


def _end_of_reference(steps: Sequence[Step]) -> int:
    last = max(next((i for i, s in enumerate(steps) if n in s.binds), -1) for n in REFERENCE_NAMES)
    end = last + 1 or len(steps)
    while end < len(steps) and isinstance(steps[end].node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        end += 1
    return end


def _prepares_imports(step: Step) -> bool:
    """Whether a step may supply names that no analysis can see: a star import, or a change to the path."""
    if isinstance(step.node, ast.ImportFrom):
        return step.node.module == "__future__" or step.node.names[0].name == "*"
    return "sys" in step.changes and "sys.path." in ast.unparse(step.node)


def _is_main(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _split(node: ast.stmt) -> Iterator[ast.stmt]:
    """`import torch, triton` as two statements, since the reference needs only one."""
    if isinstance(node, ast.Import):
        yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
    else:
        yield node


def _step(node: ast.stmt) -> Step:
    binds: set[str] = set()
    reads: set[str] = set()
    try:
        with warnings.catch_warnings(action="ignore"):
            _scan(compile(ast.Module([node], []), "", "exec"), binds, reads, top=True)
    except SyntaxError:
        # Such as `return` outside a function. It is reported if the step is ever run.
        binds.update([node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else [])
    return Step(node, frozenset(binds), frozenset(reads), frozenset(_changed(node)))


def _scan(code: CodeType, binds: set[str], reads: set[str], *, top: bool) -> None:
    """The compiler has worked out every scope, so its bytecode tells a global from a local."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            reads.add(instruction.argval)
        elif instruction.opname == "STORE_GLOBAL" or (top and instruction.opname == "STORE_NAME"):
            binds.add(instruction.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _scan(inner, binds, reads, top=False)


def _changed(node: ast.AST) -> Iterator[str]:
    places: list[ast.expr] = []
    if isinstance(node, (*_COMPOUND, ast.ExceptHandler)):
        for child in ast.iter_child_nodes(node):
            yield from _changed(child)
    elif isinstance(node, ast.Assign):
        places = node.targets
    elif isinstance(node, ast.AugAssign):
        places = [node.target]
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        places = [node.value.func]
    for place in places:
        root = place
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if isinstance(root, ast.Name) and root is not place:
            yield root.id
