"""Which files hold kernels, from their text alone. Fronts use this, so it never imports torch or a file."""

from pathlib import Path

from warpcheck.formats.load import FORMATS, format_of_text
from warpcheck.formats.script import read_text
from warpcheck.model.errors import WarpcheckError

SUFFIXES = {suffix for each in FORMATS for suffix in each.suffixes}


def is_gate_file(path: Path) -> bool:
    """Broken files count, so that the gate reports them."""
    if not may_hold_code(path):
        return False
    try:
        text = read_text(path)
    except WarpcheckError:
        return True
    found = format_of_text(text)
    return path.suffix.lower() in found.suffixes and found.holds_kernel(path, text)


def may_hold_code(path: Path) -> bool:
    is_test = path.name.startswith("test_") or path.name.endswith("_test.py")
    is_aside = path.name.startswith(("__", ".")) or path.stem.lower() in ("conftest", "readme")
    return path.suffix.lower() in SUFFIXES and not is_test and not is_aside
