"""A solution: its sources, its entry point, and how it is built and called."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from warpcheck.formats.fields import Field, read_json
from warpcheck.formats.script import read_text

_PYTHON = ("python", "pytorch", "triton", "tilelang", "cute_dsl", "cutile", "cudnn_frontend")
_COMPILED = ("cuda", "cpp", "cuda_cpp", "cublas", "cudnn", "cutlass")
UNITS = (".cu", ".cpp", ".cc", ".cxx", ".c")
_HEADERS = (".h", ".hpp", ".cuh")
_DRIVER_CALL = re.compile(r"\bcu[A-Z]\w+\s*\(")


@dataclass(frozen=True, kw_only=True)
class Solution:
    path: Path
    definition: str
    """The name of the one that it was written for, if it says."""
    sources: dict[str, str]
    entry_file: PurePosixPath
    entry_name: str
    languages: list[str]
    dependencies: list[str]
    passes_destinations: bool | None
    """None where it does not say."""
    uses_tvm_ffi: bool
    is_for_sol: bool
    """Whether it is written for SOL-ExecBench, and not for FlashInfer-Bench."""
    flags: dict[str, list[str]]
    """By the keywords of torch's `load`."""

    @property
    def is_compiled(self) -> bool:
        return self.languages[0] in _COMPILED


def read_solution(path: Path) -> Solution:
    top = read_json(path)
    spec = top.get("spec")
    is_for_sol = "languages" in spec.entries()
    named = spec.get("languages").items() if is_for_sol else [spec.get("language")]
    languages = [each.one_of((*_PYTHON, *_COMPILED)) for each in named]
    if len({language in _COMPILED for language in languages}) != 1:
        spec.get("languages").refuse("must name Python languages or C++ languages, and not both")
    sources = _sources(top.get("sources"), path.parent)
    entry = spec.get("entry_point")
    file, _, name = entry.text().partition("::")
    if not name.isidentifier():
        entry.refuse(f"must be FILE::FUNCTION, not {entry.value!r:.60}")
    entry_file = Field(file, entry.place, entry.name).path()
    if str(entry_file) not in sources:
        entry.refuse(f"names {file}, which is none of the `sources`: {', '.join(sources)}")
    if entry_file.suffix not in ((*UNITS, *_HEADERS) if languages[0] in _COMPILED else (".py",)):
        entry.refuse(f"names {file}, which is no source in the language {languages[0]}")
    has_module = is_for_sol or any("PYBIND11_MODULE" in text for text in sources.values())
    binding = spec.get("binding", "torch" if has_module else "tvm-ffi").one_of(("torch", "tvm-ffi"))
    style = spec.get("destination_passing_style", None)
    return Solution(
        path=path,
        definition=top.get("definition", "").text(),
        sources=sources,
        entry_file=entry_file,
        entry_name=name,
        languages=languages,
        dependencies=spec.get("dependencies", []).texts(),
        passes_destinations=None if style.value is None else style.flag(),
        uses_tvm_ffi=languages[0] in _COMPILED and binding == "tvm-ffi",
        is_for_sol=is_for_sol,
        flags=_flags(spec, is_for_sol and any(map(_DRIVER_CALL.search, sources.values()))),
    )


def _sources(field: Field, folder: Path) -> dict[str, str]:
    sources: dict[str, str] = {}
    for source in field.items():
        path, content = source.get("path").path(), source.get("content", "")
        if any(path.is_relative_to(other) or PurePosixPath(other).is_relative_to(path) for other in sources):
            source.get("path").refuse(f"clashes with an earlier source: {path}")
        # SOL-ExecBench reads a source with no content from beside the solution.
        is_beside = not content.text() and (folder / path).is_file()
        if is_beside and not (folder / path).resolve().is_relative_to(folder.resolve()):
            source.get("path").refuse(f"is a link that leaves its folder: {path}")
        sources[str(path)] = read_text(folder / path) if is_beside else source.get("content").text()
    return sources


def _flags(spec: Field, needs_driver: bool) -> dict[str, list[str]]:
    options = spec.get("compile_options", None)
    if options.value is None:
        return {"extra_ldflags": ["-lcuda"]} if needs_driver else {}
    return {
        "extra_cflags": options.get("cflags", []).texts(),
        "extra_cuda_cflags": options.get("cuda_cflags", ["-O3", "--use_fast_math"]).texts(),
        "extra_ldflags": options.get("ld_flags", ["-lcuda"]).texts(),
    }
