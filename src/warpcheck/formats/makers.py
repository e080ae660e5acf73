"""Finds whether a file makes one of warpcheck's `Target`s, from its text and that of the modules it uses."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from os.path import isfile  # `Path.is_file` raises in a folder that we may not read.
from pathlib import Path

from warpcheck.formats.fences import parse
from warpcheck.formats.running import text_of

_MOST_IMPORTS_DEEP = 4
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CALLED = re.compile(r"[\w.]+(?=\s*\()")
_IMPORT = re.compile(r"^[ \t\ufeff]*((?:from|import)\b[^(\n]*(?:\([^)]*\))?)", re.MULTILINE)


class _Module:
    """Of a file with a syntax error, only the imports are read."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        tree = parse(text.replace("\ufeff", ""))
        self.is_broken = isinstance(tree, SyntaxError)
        trees = map(parse, _IMPORT.findall(text)) if self.is_broken else [tree]
        self.body = [node for each in trees if isinstance(each, ast.Module) for node in each.body]
        self.imports = [found for top in self.body for node in ast.walk(top) for found in _imports(node)]
        self.definitions: dict[str, list[ast.AST]] = defaultdict(list)
        for node in _at_import(self.body):
            if isinstance(node, _DEFINITIONS):
                self.definitions[node.name].append(node)
            elif isinstance(node, ast.Assign):
                self.definitions[_dotted(node.targets[0])].append(node.value)

    @property
    def imports_warpcheck(self) -> bool:
        return any(origin.partition(".")[0] == "warpcheck" for _, origin in self.imports)

    def origins(self, name: str) -> Iterator[str]:
        """What `name` may be called in full: `wc.Target` gives `warpcheck.Target`."""
        for bound, origin in self.imports:
            if bound == "*":
                yield origin.removesuffix("*") + name
            elif f"{name}.".startswith(f"{bound}."):
                yield origin + name.removeprefix(bound)

    def locate(self, origin: str) -> Iterator[tuple[Path, str]]:
        """The project's files that may define `origin`, each with the name that it has there."""
        parts = origin.lstrip(".").split(".")
        folders, level = list(self.path.absolute().parents), len(origin) - len(origin.lstrip("."))
        for folder in folders[level - 1 : level] if level else [*folders, *(f / "src" for f in folders)]:
            for count in range(not level, len(parts)):
                stem = folder.joinpath(*parts[:count])
                files = (Path(f"{stem}.py"), stem / "__init__.py")
                yield from ((file, ".".join(parts[count:])) for file in files if isfile(file))  # noqa: PTH113


def imports_warpcheck(path: Path, text: str) -> bool:
    return "warpcheck" in text and _Module(path, text).imports_warpcheck


def makes_target(path: Path, text: str) -> bool:
    """Whether importing the file calls `Target`, or a function of the project's that does."""
    start = _Module(path, text)
    modules: dict[Path, _Module] = {}
    seen: set[tuple[Path, str]] = set()

    def leads_to_target(module: _Module, name: str, depth: int, *, is_called: bool = True) -> bool:
        if depth > _MOST_IMPORTS_DEEP or (module.path, name) in seen:
            return False
        seen.add((module.path, name))
        for origin in module.origins(name):
            if re.fullmatch(r"warpcheck\.(.*\.)?Target", origin):
                return is_called
            for file, inner in () if origin.startswith("warpcheck.") else module.locate(origin):
                if file not in modules:
                    modules[file] = _Module(file, text_of(file))
                if leads_to_target(modules[file], inner, depth + 1, is_called=is_called):
                    return True
        # `factory.make()` may make a target, but `target.space.dims.keys()` makes none.
        definitions = module.definitions.get(name.rpartition(".")[0] or name, [])
        definitions = [each for each in definitions if is_called or isinstance(each, ast.Call)]
        used = (_dotted(node) for definition in definitions for node in ast.walk(definition))
        return any(leads_to_target(module, each, depth) for each in used if each)

    calls = [node for node in _at_import(start.body) if isinstance(node, ast.Call)]
    # An installed package may make it, where no source can be followed.
    if start.imports_warpcheck and any(_is_given_a_kernel(call) for call in calls):
        return True
    names = _CALLED.findall(text) if start.is_broken else [name for call in calls for name in _called(call)]
    if names or start.definitions or path.stem == "__init__":
        return any(leads_to_target(start, name, 0) for name in names)
    # A file of nothing but imports may bring in a target from outside the gate's folder.
    return any(leads_to_target(start, name, 0, is_called=False) for name, _ in start.imports)


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that `node` imports, and its origin."""
    match node:
        case ast.Import(names):
            yield from ((each.asname or each.name, each.name) for each in names)
        case ast.ImportFrom(module, names, level):
            package = "." * level + (f"{module}." if module else "")
            yield from ((each.asname or each.name, package + each.name) for each in names)
        case ast.Assign([ast.Name(name)], ast.Call(function, [ast.Constant("warpcheck"), *_])):
            if "import" in _dotted(function):  # `pytest.importorskip`, `importlib.import_module`
                yield name, "warpcheck"


def _at_import(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    """Every node outside the bodies of functions and classes."""
    pending: list[ast.AST] = list(statements)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute | ast.Call):
        inner = _dotted(node.func if isinstance(node, ast.Call) else node.value)
        return f"{inner}.{node.attr}" if inner and isinstance(node, ast.Attribute) else inner
    return node.id if isinstance(node, ast.Name) else ""


def _called(call: ast.Call) -> list[str]:
    """`replace(target, ...)` and `map(make, ...)` make targets from their first argument."""
    function = _dotted(call.func)
    return [function, *map(_dotted, call.args[: function.endswith(("replace", "map"))])]


def _is_given_a_kernel(call: ast.Call) -> bool:
    keywords = {each.arg for each in call.keywords}
    return keywords >= {"kernel", "reference"} and not _dotted(call.func).endswith(("dict", "partial"))
