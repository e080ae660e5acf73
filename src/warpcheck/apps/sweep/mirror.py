"""A private copy of the user's files for one kernel, so that no other kernel sees what it writes."""

import os
import re
import shutil
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from warpcheck.model.address import Address, direct
from warpcheck.toolchain.decoding import decode

COMPILED_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp", ".inl")
MOST_DATA_BYTES = 16 * 2**20
# What each kernel's mirror may spend on folders and files that its text does not name.
_SPARE_ENTRIES, _SPARE_BYTES = 1024, 32 * 2**20
_PATH_PART = re.compile(r"""["'/]([\w.+-]+)(?=["'/])""")


def unpack(mirror: Path, address: Address, files: Mapping[Path, bytes]) -> Address:
    """Write out the files that another machine sent, and return the address in `mirror`."""
    _under(mirror, address.file).parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        _under(mirror, path).parent.mkdir(parents=True, exist_ok=True)
        _under(mirror, path).write_bytes(content)
    return _moved(mirror, address)


def reflect(mirror: Path, address: Address, files: Mapping[Path, bytes]) -> Address:
    """Copy `files`, and as many files near them as is cheap, and return the address in `mirror`.

    The rest are links, so the kernel still reads whatever it would in its own place.
    """
    address = replace(address.with_files(direct), root=address.root.resolve())
    own = [file for file in (address.file, address.kernel_file) if file is not None]
    homes = [address.root, *(file.parent for file in own)]
    copied = {file.resolve() for file in files}
    inner = {*homes, *(file.parent for file in (*copied, *map(direct, files)))}
    folders = inner | {above for folder in inner for above in folder.parents}
    texts = [address.source, address.kernel_source, *(decode(files[f]) for f in files if f.suffix == ".py")]
    named = {part for text in texts for part in _PATH_PART.findall(text or "")}
    _Mirror(mirror, homes, named, folders, copied).make()
    return _moved(mirror, address)


@dataclass
class _Mirror:
    top: Path
    homes: list[Path]
    """The folders at and below which the kernel may write."""
    named: set[str]
    folders: set[Path]
    sources: set[Path]

    def make(self) -> None:
        for folder in self.folders:
            _under(self.top, folder).mkdir(parents=True, exist_ok=True)
        for file in self.sources:
            self._copy(file)
        spare = _SPARE_BYTES
        for size, file in sorted(self._lay_out()):
            is_named = file.name in self.named and size <= MOST_DATA_BYTES
            # An earlier run may have left a source, under a name that the kernel computes.
            is_likely_written = is_named or file.name.endswith(COMPILED_SUFFIXES)
            spare -= 0 if is_likely_written else max(size, _SPARE_BYTES // _SPARE_ENTRIES)
            if is_likely_written or spare >= 0:
                self._copy(file)
            else:
                _under(self.top, file).symlink_to(file)

    def _lay_out(self) -> Iterator[tuple[int, Path]]:
        """Make the folders, nearest first. Yields the size and path of each file to copy or link."""
        made, spare = self.folders | self.sources, _SPARE_ENTRIES
        pending = deque((folder, _entries(folder)) for folder in sorted(self.folders))
        while pending:
            folder, entries = pending.popleft()
            is_home = any(map(folder.is_relative_to, self.homes))
            for entry in entries:
                path = folder / entry.name
                twin = _under(self.top, path)
                # Python reuses cached bytecode for a changed module of the same size and second.
                if path in made or entry.name == "__pycache__":
                    continue
                is_open = entry.name in self.named or (spare > 0 and not entry.name.startswith("."))
                if entry.is_symlink():
                    target = Path(os.path.realpath(path))
                    twin.symlink_to(_under(self.top, target) if target in made else path)
                elif is_home and entry.is_file():
                    with suppress(OSError):
                        yield entry.stat().st_size, path
                elif is_home and is_open and entry.is_dir():
                    # `rglob` does not enter a link, and `rmtree` refuses one.
                    inner = _entries(path)
                    if len(inner) > _SPARE_ENTRIES and entry.name not in self.named:
                        twin.symlink_to(path)
                        continue
                    spare -= 1 + len(inner)
                    twin.mkdir()
                    pending.append((path, inner))
                else:
                    twin.symlink_to(path)

    def _copy(self, file: Path) -> None:
        # Keep its times, since a pair may compare them to decide whether to rebuild.
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy2(file, _under(self.top, file))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _moved(mirror: Path, address: Address) -> Address:
    return replace(address.with_files(lambda file: _under(mirror, file)), root=_under(mirror, address.root))


def _under(mirror: Path, path: Path) -> Path:
    return mirror / path.relative_to(path.anchor)
