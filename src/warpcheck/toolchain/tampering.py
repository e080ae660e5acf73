"""Copies or edits CUDA sources on their way to the compiler. The user's files are never touched."""

import re
from dataclasses import replace
from pathlib import Path

from warpcheck.model.mutants import Edit, Tampering
from warpcheck.toolchain.cache import cached
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.origins import file_source
from warpcheck.toolchain.request import BuildRequest, Source

_INCLUDE = re.compile(r'#[ \t]*include[ \t]*"([^"\n]+)"')
_active: Tampering | None = None


def tamper(how: Tampering | None) -> None:
    """From now on, in this process."""
    global _active
    _active = how


def tampered(request: BuildRequest) -> BuildRequest:
    if _active is None:
        return request
    return replace(request, sources=tuple(_one(source, _active) for source in request.sources))


def copied_sources(folder: Path, *, headers: bool = False) -> list[str]:
    return [path.read_bytes().decode() for path in sorted(folder.glob("*.h" if headers else "*.cu"))]


def _one(source: Source, how: Tampering) -> Source:
    headers = _headers(source, {}) if source.is_cuda else {}
    if how.copy_to is not None and source.is_cuda:
        for each, suffix in [(source, "cu"), *((header, "h") for header in headers.values())]:
            (how.copy_to / f"{digest(each.text)}.{suffix}").write_bytes(each.text.encode())
    edited = {path: _edited(header, how.edit) for path, header in headers.items()}
    if edited == headers:
        return _edited(source, how.edit)

    def write_copies(folder: Path) -> Path:
        for header in edited.values():
            (folder / _copy_name(header)).write_text(redirected(header, folder), encoding="utf-8")
        return folder / _copy_name(header)

    def redirected(each: Source, folder: Path) -> str:
        def include(found: re.Match[str]) -> str:
            path = _beside(each, found[1])
            return f'#include "{folder / _copy_name(edited[path])}"' if path else found[0]

        return _INCLUDE.sub(include, each.text)

    key = digest(*(header.text for header in edited.values()))
    return replace(source, text=redirected(source, cached(key, write_copies).parent))


def _edited(source: Source, edit: Edit | None) -> Source:
    if edit is None or edit.source != digest(source.text):
        return source
    return replace(source, text=source.text[: edit.start] + edit.text + source.text[edit.stop :])


def _headers(source: Source, found: dict[Path, Source]) -> dict[Path, Source]:
    """Those that lie beside what includes them. A folder given with -I more likely holds a library's."""
    for name in _INCLUDE.findall(source.text):
        if (path := _beside(source, name)) and path not in found:
            found[path] = file_source(path)
            _headers(found[path], found)
    return found


def _beside(source: Source, name: str) -> Path | None:
    path = source.directory and source.directory / name
    return path.resolve() if path and path.is_file() else None


def _copy_name(header: Source) -> str:
    return f"{digest(header.text)}.h"
