"""A kernel's own view of the user's files, in which what it writes reaches no other kernel."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from warpcheck.core.address import Address, direct
from warpcheck.loading.script import decode

COMPILED_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp", ".inl")
_PATH_PART = re.compile(r"""["'/]([\w.+-]+)(?=["'/])""")


def unpack(mirror: Path, address: Address, files: Mapping[Path, bytes]) -> Address:
    """Write out the files that another machine sent, and return the address in `mirror`."""
    _under(mirror, address.file).parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        _under(mirror, path).parent.mkdir(parents=True, exist_ok=True)
        _under(mirror, path).write_bytes(content)
    return _moved(mirror, address)


def reflect(mirror: Path, address: Address, files: Mapping[Path, bytes]) -> Address:
    """Copy `files` and what else the kernel is likely to write, and return the address in `mirror`.

    The rest are links, so the kernel still reads whatever it would in its own place.
    """
    address = replace(
        address,
        root=address.root.resolve(),
        file=direct(address.file),
        kernel_file=address.kernel_file and direct(address.kernel_file),
    )
    own = [file for file in (address.file, address.kernel_file) if file is not None]
    homes = [address.root, *(file.parent for file in own)]
    copied = {file.resolve() for file in files}
    inner = {*homes, *(file.parent for file in (*copied, *map(direct, files)))}
    folders = inner | {above for folder in inner for above in folder.parents}
    texts = [address.source, address.kernel_source, *(decode(files[f]) for f in files if f.suffix == ".py")]
    named = {part for text in texts for part in _PATH_PART.findall(text or "")}
    for folder in folders:
        _under(mirror, folder).mkdir(parents=True, exist_ok=True)
    for file in copied:
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy(file, _under(mirror, file))
    made, pending = folders | copied, list(folders)
    while pending:
        folder = pending.pop()
        view, is_home = _under(mirror, folder), any(map(folder.is_relative_to, homes))
        for entry in _entries(folder):
            path, twin = folder / entry.name, view / entry.name
            # Python takes one module for another that has the same size and was written in the same second.
            if path in made or entry.name == "__pycache__":
                continue
            if entry.is_symlink():
                target = Path(os.path.realpath(path))
                twin.symlink_to(_under(mirror, target) if target in made else path)
            elif is_home and entry.name in named and entry.is_dir():
                twin.mkdir()
                pending.append(path)
            elif is_home and entry.name.endswith(COMPILED_SUFFIXES) and entry.is_file():
                # An earlier run may have left it, under a name that the kernel computes.
                with suppress(FileNotFoundError, PermissionError):
                    shutil.copy(path, twin)
            else:
                twin.symlink_to(path)
    return _moved(mirror, address)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _moved(mirror: Path, address: Address) -> Address:
    return replace(
        address,
        root=_under(mirror, address.root),
        file=_under(mirror, address.file),
        kernel_file=address.kernel_file and _under(mirror, address.kernel_file),
    )


def _under(mirror: Path, path: Path) -> Path:
    return mirror / path.relative_to(path.anchor)
