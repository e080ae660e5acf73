"""Turns a build request into a key that changes whenever its library could."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from warpcheck.toolchain.request import BuildRequest

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_FILE_FLAGS = ("-include", "--pre-include")
_FOLDER_FLAGS = ("-I", "-isystem", "--include-path")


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
    linked = [Path(flag).read_bytes() for flag in request.link_flags if _is_file(Path(flag))]
    return digest(fingerprint, repr(settings), *sources, *local_headers(request), *linked)


def local_headers(request: BuildRequest) -> Iterator[bytes]:
    """The text of every header of the user's that the sources may include, however indirectly."""
    flags = (*request.cxx_flags, *request.cuda_flags)
    folders = [*request.include_dirs, *map(Path, _flag_values(flags, _FOLDER_FLAGS))]
    forced = "".join(f'#include "{name}"\n' for name in _flag_values(flags, _FILE_FLAGS))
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
                if _is_file(path) and path.resolve() not in seen:
                    seen.add(path.resolve())
                    content = path.read_bytes()
                    pending.append((content, path.parent))
                    yield content


def _flag_values(flags: Iterable[str], names: tuple[str, ...]) -> Iterator[str]:
    remaining = iter(flags)
    for flag in remaining:
        if flag in names:
            yield next(remaining, "")
        else:
            yield from (flag[len(name) :].lstrip("=") for name in names if flag.startswith(name))


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A name that is too long, or a folder that we may not read.
        return False
