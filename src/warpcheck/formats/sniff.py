"""What a file is, from its text alone. Fronts use this, so it imports neither torch nor the file."""

import ast
import re
import warnings
from functools import lru_cache
from pathlib import Path

from warpcheck.formats.script import read_text
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError

SUFFIXES = (".py", ".txt", ".md")
_PAIR_PART = re.compile(
    r"^[ \t\ufeff]*(?:(?:class|def)[ \t]+|from[ \t].*[ \t]import[ \t].*?\b|(?=\w+[ \t]*=))"
    r"(ModelNew|Model|get_inputs|get_init_inputs)\b",
    re.MULTILINE,
)
_IMPORTS_WARPCHECK = re.compile(r"^[ \t]*(from|import)\b.*\bwarpcheck\b", re.MULTILINE)
_USE = re.compile(r"^[ \t]*(?:from|import)[ \t]+[\w.]+|\bPairFile\([^)]*", re.MULTILINE)
_MAKES_TARGET = re.compile(r"\bTarget\s*\(")


def is_gate_file(path: Path) -> bool:
    """Whether `path` holds targets or a pair. Broken ones count, so that the gate reports them."""
    if not may_hold_code(path):
        return False
    text = _text(path)
    if text is None:
        return True
    if looks_like_pair(text):
        parts = set(_PAIR_PART.findall(text))
        if parts > {"ModelNew"}:
            return True
        # Half a pair is a helper where a neighbour uses it. So is a lone `Model`, which holds no kernel.
        return (len(parts) > 1 or "ModelNew" in parts) and not _is_used_by_a_neighbour(path)
    holds_no_code = not text.strip() or "\0" in text
    return path.suffix.lower() == ".py" and (holds_no_code or _binds_target(text, path))


def is_whole_pair(path: Path) -> bool:
    text = _text(path) or ""
    return looks_like_pair(text) and set(_PAIR_PART.findall(text)) >= {"Model", "ModelNew"}


def may_hold_code(path: Path) -> bool:
    ordinary = path.name.startswith(("test_", "__", ".")) or path.name.endswith("_test.py")
    return (
        path.suffix.lower() in SUFFIXES and not ordinary and path.stem.lower() not in ("conftest", "readme")
    )


def looks_like_pair(text: str) -> bool:
    uses_targets = _IMPORTS_WARPCHECK.search(text) and _MAKES_TARGET.search(text)
    return not uses_targets and _PAIR_PART.search(text.replace("\r", "\n")) is not None


def pair_name(address: Address) -> str:
    """The stem of the file that holds the kernel, since many kernels may share one reference."""
    return address.name or (address.kernel_file or address.file).stem


def _text(path: Path) -> str | None:
    try:
        return read_text(path).replace("\r", "\n")
    except WarpcheckError:
        return None


def _is_used_by_a_neighbour(path: Path) -> bool:
    return bool(_users(path.parent, path.parent.stat().st_mtime_ns).get(path.stem, set()) - {path.name})


@lru_cache(maxsize=1)
def _users(folder: Path, _changed_at: int) -> dict[str, set[str]]:
    """For each module, the folder's files that import it or give it to `PairFile`."""
    users: dict[str, set[str]] = {}
    for file in folder.glob("*.py"):
        for line in _USE.findall(_text(file) or ""):
            for word in re.findall(r"[\w-]+", line):
                users.setdefault(word, set()).add(file.name)
    return users


def _binds_target(text: str, path: Path) -> bool:
    """Whether the module's own statements call `Target`, or a function in reach that does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body
    except (SyntaxError, ValueError):
        return bool(_MAKES_TARGET.search(text) or _IMPORTS_WARPCHECK.search(text))
    makers = {"Target"}
    for node in body:
        if isinstance(node, ast.FunctionDef) and _called(node) & makers:
            makers.add(node.name)
        elif isinstance(node, ast.ImportFrom):
            elsewhere = _makes_targets(node.module or "", path)
            makers.update(a.asname or a.name for a in node.names if elsewhere or a.name == "Target")
        elif isinstance(node, ast.Import):
            makers.update(a.asname or a.name for a in node.names if _makes_targets(a.name, path))
    run = [node for node in body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return any(_called(node) & makers for node in run)


def _called(node: ast.AST) -> set[str]:
    """Every name in the calls under `node`: `wc.Target(base)` gives `wc`, `Target` and `base`."""
    calls = [call for call in ast.walk(node) if isinstance(call, ast.Call)]
    named = [part for call in calls for part in (call.func, *call.args[:1])]
    return {word for part in named for word in re.findall(r"\w+", ast.unparse(part))}


def _makes_targets(module: str, importer: Path) -> bool:
    if not module or module.partition(".")[0] == "warpcheck":
        return False
    files = (folder / f"{module.replace('.', '/')}.py" for folder in importer.absolute().parents)
    return any(file.is_file() and _MAKES_TARGET.search(_text(file) or "") for file in files)
