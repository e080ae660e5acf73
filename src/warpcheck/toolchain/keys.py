"""Turns a build request into a key that changes whenever its library could."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from os.path import isfile  # `Path.is_file` raises on a long name or a folder that we may not read.
from pathlib import Path

from warpcheck.toolchain.request import BuildRequest

# No lexer: this reads megabytes of headers on each cache hit, and an include too many does no harm.
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n]+)[">]')


def digest(*parts: str | bytes) -> str:
    """A short hash in which the boundaries between parts count."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little") + data)
    return state.hexdigest()[:32]


def request_key(request: BuildRequest, fingerprint: str) -> str:
    settings = (request.module_name, request.cxx_flags, request.cuda_flags, request.link_flags)
    sources = [part for source in request.sources for part in (source.name, source.text)]
    linked = [Path(flag).read_bytes() for flag in request.link_flags if isfile(flag)]  # noqa: PTH113
    return digest(fingerprint, repr(settings), *sources, *local_headers(request), *linked)


def local_headers(request: BuildRequest) -> Iterator[bytes]:
    """The text of every header of the user's that the sources may include, however indirectly."""
    flags = (*request.cxx_flags, *request.cuda_flags)
    folders, forced = include_folders(request), forced_includes(flags)
    pending = [
        ((forced + source.text).encode(errors="surrogateescape"), source.directory)
        for source in request.sources
    ]
    seen: set[Path] = set()
    while pending:
        text, beside = pending.pop()
        for match in _INCLUDE.finditer(text):
            name = match[1].decode(errors="surrogateescape")
            # Joining keeps an absolute name as it is, so the root finds those alone.
            places = [beside, *folders] if not name.startswith("/") else [Path("/")]
            for path in (place / name for place in places if place is not None):
                if isfile(path) and path.resolve() not in seen:  # noqa: PTH113
                    seen.add(path.resolve())
                    content = path.read_bytes()
                    pending.append((content, path.parent))
                    yield content


def include_folders(request: BuildRequest) -> list[Path]:
    named = flag_values((*request.cxx_flags, *request.cuda_flags), "-I", "-isystem", "--include-path")
    return [*request.include_dirs, *map(Path, named)]


def forced_includes(flags: Iterable[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in flag_values(flags, "-include", "--pre-include"))


def flag_values(flags: Iterable[str], *names: str) -> Iterator[str]:
    remaining = iter(flags)
    for flag in remaining:
        if flag in names:
            yield next(remaining, "")
        else:
            yield from (flag[len(name) :].lstrip("=") for name in names if flag.startswith(name))
