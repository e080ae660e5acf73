"""The lines with which a script gets hold of the kernel."""

import ast
import gc
import re
from dataclasses import dataclass
from pathlib import Path

from warpcheck.formats import halves
from warpcheck.formats.pair_file import PairFile
from warpcheck.formats.script import Script, read_script
from warpcheck.formats.subject import Subject
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError
from warpcheck.report.export.literals import Literals, import_path
from warpcheck.toolchain.library import CudaLibrary

_WITHOUT_WARPCHECK = """\
try:
    importlib.import_module("warpcheck")
except ImportError:  # Of the target, only its kernel is needed.
    sys.modules["warpcheck"] = sys.modules["warpcheck.values"] = mock.MagicMock(Target=SimpleNamespace)"""
_POPCORN = """\
centre = lambda size, *_, **__: size
popcorn_pri = SimpleNamespace(jitter_int=centre, trial_dim=centre, sample_input_mode=lambda **_: "wide")
names["popcorn_pri"] = sys.modules["popcorn_pri"] = popcorn_pri"""


@dataclass(frozen=True)
class Source:
    address: Address
    subject: Subject

    def path(self, path: Path) -> str:
        root = self.address.root
        if not path.is_relative_to(root):
            return f"Path({str(path)!r})"
        return "root" if path == root else f"root / {str(path.relative_to(root))!r}"

    def loading(self, literals: Literals) -> list[str]:
        """Lines that bind `kernel`."""
        address = self.address
        files = [(address.kernel_file, address.kernel_source), (address.file, address.source)]
        beside = [file.parent for file, source in files if file is not None and source is None]
        folders = [*beside, address.root] if self.subject.from_pair_file else [address.root, *beside]
        lines = [f"sys.path[:0] = [{', '.join(f'str({self.path(f)})' for f in dict.fromkeys(folders))}]"]
        if not self.subject.from_pair_file and (path := import_path(self.subject.target.kernel)) is not None:
            module, name = path
            if name.isidentifier():
                return [*lines, f"from {module} import {name} as kernel"]
            return [*lines, f"import {module}", f"kernel = {module}.{name}"]
        literals.imports.add("import runpy")
        first = read_script(address.file, address.source, WarpcheckError)
        if not self.subject.from_pair_file:
            if not _needs_warpcheck():
                literals.imports |= {
                    "import importlib",
                    "from types import SimpleNamespace",
                    "from unittest import mock",
                }
                lines.append(_WITHOUT_WARPCHECK)
            lines += ["names = {}", *self._running(first, address.source, literals)]
            return [*lines, f"kernel = names[{address.name!r}].kernel"]
        scripts = [(first, address.source)]
        if address.kernel_file is not None or address.kernel_source is not None:
            second = read_script(
                address.kernel_file or Path("kernel.py"), address.kernel_source, WarpcheckError
            )
            own = halves.steps_of(second.statements)
            borrowed = halves.read_by(own) - halves.bound_by(own)
            leans = bool(borrowed & halves.bound_by(halves.steps_of(first.statements)))
            scripts = [*scripts * leans, (second, address.kernel_source)]
        lines.append("names = {}")
        if any("popcorn_pri" in script.text for script, _ in scripts):
            literals.imports.add("from types import SimpleNamespace")
            lines.append(_POPCORN)
        for script, source in scripts:
            lines += self._running(script, source, literals)
        return [*lines, 'kernel = names["ModelNew"]']

    def _running(self, script: Script, source: str | None, literals: Literals) -> list[str]:
        lines = []
        sources = re.findall(r"""["']([^"'\n/][^"'\n]*\.(?:cu|cpp))["']""", script.text)
        if (
            source is None
            and self.subject.from_pair_file
            and any((script.path.parent / s).exists() for s in sources)
        ):
            literals.imports.add("import os")
            lines.append(f"os.chdir({self.path(script.path.parent)})")
        if source is None and (script.syntax_error or _compiles(script.path.read_bytes())):
            return [*lines, f"names = runpy.run_path(str({self.path(script.path)}), names)"]
        text = re.sub(r"\A\n+", "", script.text.rstrip() + "\n")
        if script.syntax_error is None and not _compiles(text):
            ordered = sorted(script.statements, key=lambda node: getattr(node, "module", "") != "__future__")
            text = "\n".join(map(ast.unparse, ordered)) + "\n"
        is_quotable = "'''" not in text and text.replace("\n", "").replace("\t", "").isprintable()
        literals.imports.add("import tempfile")
        return [
            *lines,
            "# This code did not come as a plain Python file, so here it is.",
            'file = Path(tempfile.mkdtemp()) / "kernel_source.py"',
            f"file.write_text(r'''{text}''', 'utf-8')"
            if is_quotable
            else f"file.write_text({text!r}, 'utf-8')",
            "names = runpy.run_path(str(file), names)",
        ]


def _compiles(text: str | bytes) -> bool:
    try:
        compile(text, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def _needs_warpcheck() -> bool:
    """Whether the user's code has made something of ours that no stand-in could replace."""
    return any(type(made) in (CudaLibrary, PairFile) for made in gc.get_objects())
