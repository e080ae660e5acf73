"""Addresses as a saved failure holds them: relative where possible, so that they work in another clone."""

import os
from dataclasses import replace
from pathlib import Path

from warpcheck.model.address import Address


def to_stored(address: Address, folder: Path) -> Address:
    root, real_root, folder = address.root, address.root.resolve(), folder.resolve()
    address = address.with_files(lambda file: file.relative_to(root) if file.is_relative_to(root) else file)
    is_inside = folder.is_relative_to(real_root)
    return replace(address, root=Path(os.path.relpath(real_root, folder)) if is_inside else root)


def from_stored(stored: Address, folder: Path) -> Address:
    root = (folder / stored.root).resolve()
    # The failure may have been copied out of its project, as a CI job's artifact is.
    if stored.source is None and not (root / stored.file).exists() and stored.file.exists():
        root = Path.cwd()
    return replace(stored.with_files(root.joinpath), root=root)


def is_same_code(first: Address, second: Address) -> bool:
    def code(address: Address) -> list[object]:
        files = [(address.source, address.file), (address.kernel_source, address.kernel_file)]
        return [source or (file and file.resolve()) for source, file in files]

    return code(first) == code(second)
