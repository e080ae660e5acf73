"""Finds the code in a language model's Markdown reply."""

import ast
import re
import warnings
from dataclasses import dataclass, field

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<marks>`{3,}|~{3,})[ \t]*(?P<language>[\w+#.-]*)[^`]*$")
_PYTHON = ("", "python", "python3", "py", "triton")
_DEFINES_A_PART = re.compile(r"^(class Model(New)?\b|def get_(init_)?inputs\b|ModelNew *=)", re.MULTILINE)
_REASONING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


@dataclass
class _Block:
    start: int
    language: str
    lines: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def code_in_fences(reply: str) -> str | None:
    """The reply with all but its code blanked, so that line numbers stay. None if it has no such code."""
    reply = _REASONING.sub(lambda found: "\n" * found[0].count("\n"), reply)
    blocks = _blocks(reply)
    main = [block for block in blocks if _DEFINES_A_PART.search(block.text)]
    if not main:
        return None
    used = set(re.findall(r"\w+", "\n".join(block.text for block in main)))
    lines = [""] * (reply.count("\n") + 1)
    for block in reversed(blocks):
        if block in main or _supports(block, used, follows=block.start > main[-1].start):
            lines[block.start : block.start + len(block.lines)] = block.lines
            used.update(re.findall(r"\w+", block.text))
    return "\n".join(lines)


def parse(text: str, file: str = "") -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, file)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "too deeply nested", (file, 1, 1, ""))


def _blocks(reply: str) -> list[_Block]:
    blocks: list[_Block] = []
    opening = None
    for number, line in enumerate(reply.split("\n")):
        fence = _FENCE.match(line)
        if opening is None:
            if opening := fence:
                blocks.append(_Block(number + 1, opening["language"].lower()))
        elif fence and _closes(fence, opening):
            opening = None
        else:
            blocks[-1].lines.append(line.removeprefix(opening["indent"]))
    return blocks


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    # A fence that is indented further belongs to a docstring.
    inside = len(fence["indent"]) >= len(opening["indent"]) + 4
    return fence["marks"].startswith(opening["marks"]) and not fence["language"] and not inside


def _supports(block: _Block, used: set[str], *, follows: bool) -> bool:
    """Whether the block defines something that the models use. Quoted snippets and examples do not."""
    if block.language not in _PYTHON or isinstance(tree := parse(block.text), SyntaxError):
        return False
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if any(isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in used for node in tree.body):
        return True
    if follows or names & {"self", "ModelNew"}:
        return False
    targets = [target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets]
    assigned = {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    # `x = f(x)` is a line quoted from a function.
    read = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    has_import = any(isinstance(node, ast.Import | ast.ImportFrom) for node in tree.body)
    return has_import or bool((assigned - read) & used) or "load_inline" in names
