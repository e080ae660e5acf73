"""Copies or edits CUDA sources on their way to the compiler. The user's files are never touched."""

from dataclasses import replace
from pathlib import Path

from warpcheck.model.mutants import Tampering
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.request import BuildRequest, Source

_active: Tampering | None = None


def tamper(how: Tampering | None) -> None:
    """From now on, in this process."""
    global _active
    _active = how


def tampered(request: BuildRequest) -> BuildRequest:
    if _active is None:
        return request
    return replace(request, sources=tuple(_one(source, _active) for source in request.sources))


def copied_sources(folder: Path) -> list[str]:
    return [path.read_bytes().decode() for path in sorted(folder.glob("*.cu"))]


def _one(source: Source, how: Tampering) -> Source:
    key, edit = digest(source.text), how.edit
    if how.copy_to is not None and source.name.endswith(".cu"):
        copy = how.copy_to / f"{key}.cu"
        if not copy.exists():
            copy.write_bytes(source.text.encode())
    if edit is None or edit.source != key:
        return source
    return replace(source, text=source.text[: edit.start] + edit.text + source.text[edit.stop :])
