"""Addresses as a saved failure holds them: relative where possible, so that they work in another clone."""

import os
from pathlib import Path
from typing import Any

from warpcheck.model.address import Address


def address_to_json(address: Address, folder: Path) -> dict[str, Any]:
    root, folder = address.root, folder.resolve()

    def within_root(file: Path) -> str:
        return str(file.relative_to(root) if file.is_relative_to(root) else file)

    return {
        "root": os.path.relpath(root.resolve(), folder)
        if folder.is_relative_to(root.resolve())
        else str(root),
        "file": within_root(address.file),
        "kernel_file": address.kernel_file and within_root(address.kernel_file),
        "name": address.name,
        "source": address.source,
        "kernel_source": address.kernel_source,
    }


def address_from_json(data: dict[str, Any], folder: Path) -> Address:
    root = (folder / data["root"]).resolve()
    # The failure may have been copied out of its project, as a CI job's artifact is.
    if data["source"] is None and not (root / data["file"]).exists() and Path(data["file"]).exists():
        root = Path.cwd()
    return Address(
        root=root,
        file=root / data["file"],
        kernel_file=data["kernel_file"] and root / data["kernel_file"],
        name=data["name"],
        source=data["source"],
        kernel_source=data["kernel_source"],
    )


def is_same_code(first: Address, second: Address) -> bool:
    def code(address: Address) -> list[object]:
        files = [(address.source, address.file), (address.kernel_source, address.kernel_file)]
        return [source or (file and file.resolve()) for source, file in files]

    return code(first) == code(second)
