"""Builds CUDA sources for the emulator, with the host's C++ compiler."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from warpcheck.builds.request import BuildRequest, Source
from warpcheck.builds.tools import run_compiler
from warpcheck.core.errors import Unsupported
from warpcheck.emulator.compiler import Compiler, torch_libraries
from warpcheck.emulator.includes import missing_feature
from warpcheck.emulator.rewrite import Rewriter
from warpcheck.emulator.tokens import Tokens

# The runtime has a `__wrap_` function for each.
_WRAPPED = ("memcpy", "memmove", "memset", "__assert_fail", "malloc", "_Znwm", "_Znam")
_CLASH = re.compile(
    r"error: .*(redefin|redeclar|conflict|ambigu|overload|previous|default argument|different)"
)
_NOT_IN_PRELUDE = re.compile(r"error: .*(not a member of|in namespace) '(torch|at|c10)'")


class EmulatorToolchain:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler

    def fingerprint(self) -> str:
        return self._compiler.fingerprint()

    def compile(self, request: BuildRequest, folder: Path) -> Path:
        """Whatever fails is `Unsupported`: only nvcc can say that a source is at fault."""
        flags = (*request.cxx_flags, *request.cuda_flags)
        include_dirs = [*request.include_dirs, *map(Path, _values(flags, "-I", "-isystem", "--include-path"))]
        rewriter = Rewriter(folder, include_dirs, with_torch=request.module_name is not None)
        # Host files go first, so that a function which they fail to declare is an error here too.
        units = [_unit(source, request, rewriter) for source in sorted(request.sources, key=_is_cuda)]
        try:
            objects = self._compile_units(units, sorted(rewriter.torch_headers), request, folder)
            return self._link(objects, request, folder)
        except Unsupported as error:
            if feature := missing_feature(str(error)):
                raise Unsupported(f"the emulator does not have {feature}. {error}") from None
            raise Unsupported(f"the emulator cannot build this source. {error}") from None

    def _compile_units(
        self, units: list[str], headers: list[str], request: BuildRequest, folder: Path
    ) -> list[Path]:
        """Try the cheapest way first: each translation unit of a torch extension costs seconds."""
        with_torch = request.module_name is not None
        flags = self._compiler.prelude_flags(with_torch=with_torch)
        merged = with_torch and len(units) == 2
        while True:
            head = "".join(f"#include <{header}>\n" for header in headers)
            head += f"#define TORCH_EXTENSION_NAME {request.module_name}\n" * with_torch
            try:
                texts = ["".join(units)] if merged else units
                return [
                    self._compile_unit(head + text, flags, folder / f"unit{number}.cpp")
                    for number, text in enumerate(texts)
                ]
            except Unsupported as error:
                if missing_feature(str(error)):
                    raise
                if merged and _CLASH.search(str(error)):
                    merged = False
                elif with_torch and "torch/extension.h" not in headers and _NOT_IN_PRELUDE.search(str(error)):
                    headers = ["torch/extension.h", *headers]
                else:
                    raise

    def _compile_unit(self, text: str, flags: list[str], path: Path) -> Path:
        path.write_text(text, encoding="utf-8", errors="replace")
        output = path.with_suffix(".o")
        run_compiler(
            [self._compiler.path, *flags, "-pipe", "-c", path, "-o", output],
            cwd=path.parent,
            failure=Unsupported,
        )
        return output

    def _link(self, objects: list[Path], request: BuildRequest, folder: Path) -> Path:
        library = folder / f"{request.module_name or 'library'}.so"
        flags = ["-Wl,-Bsymbolic", *(f"-Wl,--wrap={name}" for name in _WRAPPED)]
        flags += (
            torch_libraries("c10", "torch_cpu", "torch_python")
            if request.module_name
            else ["-Wl,--no-undefined"]
        )
        run_compiler(
            [self._compiler.path, "-shared", *objects, self._compiler.runtime(), *flags, "-o", library],
            failure=Unsupported,
        )
        for path in objects:
            path.unlink()
        return library


def _is_cuda(source: Source) -> bool:
    return source.name.endswith((".cu", ".cuh"))


def _unit(source: Source, request: BuildRequest, rewriter: Rewriter) -> str:
    """The rewritten source, which defines its flags' macros and leaves none of its own behind."""
    flags = request.cuda_flags if _is_cuda(source) else request.cxx_flags
    definitions = (flag.partition("=") for flag in _values(flags, "-D", "--define-macro"))
    head = "".join(f"#define {name} {value if equals else 1}\n" for name, equals, value in definitions)
    head += "#include <assert.h>\n"  # It must be read again after NDEBUG.
    head += "".join(f'#include "{name}"\n' for name in _values(flags, "-include", "--pre-include"))
    tokens = Tokens(head + source.text)
    macros = {tokens.text(line.start + 2) for line in tokens.directives("define")}
    text = rewriter.rewrite(Source("flags", head, Path("/")), is_cuda=_is_cuda(source))
    text += rewriter.rewrite(source, is_cuda=_is_cuda(source))
    save = "".join(f'#pragma push_macro("{name}")\n' for name in sorted(macros))
    return save + text + save.replace("push_macro", "pop_macro")


def _values(flags: Sequence[str], *names: str) -> Iterator[str]:
    remaining = iter(flags)
    for flag in remaining:
        if flag in names:
            yield next(remaining, "")
        else:
            yield from (flag.removeprefix(name).removeprefix("=") for name in names if flag.startswith(name))
