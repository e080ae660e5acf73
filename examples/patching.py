"""Builds one of our kernels with a small edit, so that a faulty example need not copy a whole file."""

import os
from collections.abc import Mapping
from pathlib import Path

import warpcheck as wc

ROOT = Path(__file__).resolve().parents[1]


def patched(name: str, edits: Mapping[str, str]) -> wc.CudaLibrary:
    """`kernels/NAME` with each key of `edits` replaced by its value, written to `build/faulty/NAME`."""
    text = (ROOT / "kernels" / name).read_text()
    for old, new in edits.items():
        if (count := text.count(old)) != 1:
            raise ValueError(f"kernels/{name} must hold {old!r} once, but holds it {count} times")
        text = text.replace(old, new)
    path = ROOT / "build" / "faulty" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Several workers import an example at once, and none may read half a file.
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(text.replace('#include "', '#include "../../kernels/'))
    draft.replace(path)
    return wc.CudaLibrary(path)
