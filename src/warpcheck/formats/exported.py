"""Lines with which an exported script runs a user's file. There, `root` is the project's folder."""

import ast
import re
from pathlib import Path

from warpcheck.formats.running import future_first
from warpcheck.formats.script import Script


def path_expression(path: Path, root: Path) -> str:
    if not path.is_relative_to(root):
        return f"Path({str(path)!r})"
    return "root" if path == root else f"root / {str(path.relative_to(root))!r}"


def running_lines(script: Script, source: str | None, root: Path, imports: set[str]) -> list[str]:
    """They run `script` with the globals in `names`, and leave its own there."""
    imports.add("import runpy")
    if source is None and (script.syntax_error or _compiles(script.path.read_bytes())):
        return [f"names = runpy.run_path(str({path_expression(script.path, root)}), names)"]
    text = re.sub(r"\A\n+", "", script.text.rstrip() + "\n")
    if script.syntax_error is None and not _compiles(text):
        text = "\n".join(map(ast.unparse, future_first(script.statements))) + "\n"
    is_quotable = "'''" not in text and text.replace("\n", "").replace("\t", "").isprintable()
    # A CI log would obey these, where the script is printed.
    is_quotable = is_quotable and not re.search(r"(?m)^\s*::|##\[", text)
    imports.add("import tempfile")
    quoted = f"r'''{text}'''" if is_quotable else repr(text)
    return [
        "# This code did not come as a plain Python file, so here it is.",
        'file = Path(tempfile.mkdtemp()) / "kernel_source.py"',
        f"file.write_text({quoted}, 'utf-8')",
        "names = runpy.run_path(str(file), names)",
    ]


def _compiles(text: str | bytes) -> bool:
    try:
        compile(text, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True
