"""Pair files: `Model`, `ModelNew` and `get_inputs`, in one file or two."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from warpcheck.formats import halves
from warpcheck.formats.backward import defines_backward
from warpcheck.formats.base import Example, Format, Side, Subject
from warpcheck.formats.exported import path_expression, running_lines
from warpcheck.formats.running import text_of
from warpcheck.formats.script import read_script
from warpcheck.formats.target_format import IMPORTS_WARPCHECK, MAKES_TARGET
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.model.space import with_gradients
from warpcheck.model.target import Target

_PAIR_PART = re.compile(
    r"^[ \t\ufeff]*(?:(?:class|def)[ \t]+|from[ \t].*[ \t]import[ \t].*?\b|(?=\w+[ \t]*=))"
    r"(ModelNew|Model|get_inputs|get_init_inputs)\b",
    re.MULTILINE,
)
_USE = re.compile(r"^[ \t]*(?:from|import)[ \t]+[\w.]+|\bPairFile\([^)]*", re.MULTILINE)
_RELATIVE_SOURCE = re.compile(r"""["']([^"'\n/][^"'\n]*\.(?:cu|cpp))["']""")
_MOST_OUTPUTS = 16
_POPCORN = """\
centre = lambda size, *_, **__: size
popcorn_pri = SimpleNamespace(jitter_int=centre, trial_dim=centre, sample_input_mode=lambda **_: "wide")
names["popcorn_pri"] = sys.modules["popcorn_pri"] = popcorn_pri"""


class PairFormat(Format):
    suffixes = (".py", ".txt", ".md")
    is_standalone = True
    has_example = True

    def recognises(self, text: str, *, has_kernel_file: bool = False) -> bool:
        return has_kernel_file or bool(_parts(text))

    def holds_kernel(self, path: Path, text: str) -> bool:
        parts = _parts(text)
        if parts > {"ModelNew"}:
            return True
        # Skip a file that has only `Model`, and half a pair that another file in the folder uses.
        return (len(parts) > 1 or "ModelNew" in parts) and not _is_used_by_a_neighbour(path)

    def is_only_a_kernel(self, text: str) -> bool:
        return "get_inputs" not in text

    def import_folders(self, address: Address) -> list[Path]:
        return address.folders

    def load(self, address: Address) -> list[Subject]:
        """Runs only the reference's half, and infers the space."""
        from warpcheck.formats.inference.infer import infer
        from warpcheck.formats.pair import Pair

        pair = Pair(address)
        inferred = infer(pair)
        target = Target(reference=pair.reference, kernel=_kernel_elsewhere, space=inferred.space)
        subject = Subject(
            name=address.default_name,
            target=target,
            has_kernel=False,
            gradients_on_request=True,
            promises_streams=False,
            notes=inferred.notes,
        )
        with suppress(BrokenKernel):
            script = pair.kernel_script()
            if defines_backward(script, None if address.source else script.path.parent):
                # Only the kernel knows which of its further outputs it marks.
                unmarked = range(1, _MOST_OUTPUTS) if "mark_non_differentiable" in script.text else ()
                subject = replace(
                    subject,
                    target=replace(target, space=with_gradients(inferred.space), no_grad_outputs=unmarked),
                    gradients_on_request=False,
                    optional_gradients=inferred.may_be_constant,
                )
        return [subject]

    def load_kernel(self, address: Address) -> tuple[Side, Side]:
        pair = self.example(address)
        return pair.reference, pair.kernel

    def example(self, address: Address) -> Example:
        from warpcheck.formats.pair import Pair

        return Pair(address)

    def explain(self, address: Address) -> str:
        from warpcheck.formats.explain import explain

        return explain(address)

    def loading_lines(self, address: Address, imports: set[str]) -> list[str]:
        first = read_script(address.file, address.source, WarpcheckError)
        scripts = [(first, address.source)]
        if address.has_kernel_file:
            file = address.kernel_file or Path("kernel.py")
            second = read_script(file, address.kernel_source, WarpcheckError)
            offered = halves.bound_by(halves.steps_of(first.statements))
            uses_first = bool(halves.borrowed_by(second.statements) & offered)
            scripts = [*scripts * uses_first, (second, address.kernel_source)]
        lines = ["names = {}"]
        if any("popcorn_pri" in script.text for script, _ in scripts):
            imports.add("from types import SimpleNamespace")
            lines.append(_POPCORN)
        for script, source in scripts:
            folder = script.path.parent
            if source is None and any((folder / s).exists() for s in _RELATIVE_SOURCE.findall(script.text)):
                imports.add("import os")
                lines.append(f"os.chdir({path_expression(folder, address.root)})")
            lines += running_lines(script, source, address.root, imports)
        return [*lines, 'kernel = names["ModelNew"]']


def is_whole_pair(path: Path) -> bool:
    return _parts(text_of(path)) >= {"Model", "ModelNew"}


def _parts(text: str) -> set[str]:
    """The names of a pair that `text` defines. A file of targets may use the same names."""
    if IMPORTS_WARPCHECK.search(text) and MAKES_TARGET.search(text):
        return set()
    return set(_PAIR_PART.findall(text.replace("\r", "\n")))


def _is_used_by_a_neighbour(path: Path) -> bool:
    return bool(_users(path.parent, path.parent.stat().st_mtime_ns).get(path.stem, set()) - {path.name})


@lru_cache(maxsize=1)
def _users(folder: Path, _changed_at: int) -> dict[str, set[str]]:
    """For each module, the folder's files that import it or give it to `PairFile`."""
    users: dict[str, set[str]] = {}
    for file in folder.glob("*.py"):
        for line in _USE.findall(text_of(file)):
            for word in re.findall(r"[\w-]+", line):
                users.setdefault(word, set()).add(file.name)
    return users


def _kernel_elsewhere(*_: Any, **__: Any) -> NoReturn:
    raise WarpcheckError("a pair's kernel is loaded only in the kernel worker")
