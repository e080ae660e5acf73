"""Whether a solution takes destinations, where it does not say.

FlashInfer-Bench's default is that it does. Its published solutions are older than the key, and return.
"""

import ast
import re

from warpcheck.formats.definitions.definition import Definition
from warpcheck.formats.definitions.solution import Solution
from warpcheck.formats.fences import parse

_COMMENT_OR_TEMPLATE = re.compile(r"//[^\n]*|/\*.*?\*/|<[\w:, ]*>", re.DOTALL)


def takes_destinations(definition: Definition, solution: Solution) -> bool:
    if solution.passes_destinations is not None:
        return solution.passes_destinations
    if solution.is_for_sol or solution.uses_tvm_ffi:
        return True
    count = _in_cpp(solution) if solution.is_compiled else _in_python(solution)
    return count is None or count > len(definition.inputs)


def _in_python(solution: Solution) -> int | None:
    """How many parameters the entry point needs, if it returns a value."""
    module = parse(solution.sources[str(solution.entry_file)])
    for node in [] if isinstance(module, SyntaxError) else reversed(module.body):
        if isinstance(node, ast.FunctionDef) and node.name == solution.entry_name:
            returns = any(isinstance(each, ast.Return) and each.value for each in ast.walk(node))
            return len(node.args.posonlyargs + node.args.args) - len(node.args.defaults) if returns else None
    return None


def _in_cpp(solution: Solution) -> int | None:
    text = _COMMENT_OR_TEMPLATE.sub(" ", "\n".join(solution.sources.values()))
    bound = re.search(rf'\.def\(\s*"{solution.entry_name}"\s*,\s*&?(\w+)', text)
    found = bound and re.search(rf"\b{bound[1]}\s*\(((?:[^(){{}};]|\(\))*)\)\s*\{{", text)
    return found[1].count(",") + 1 if found else None
