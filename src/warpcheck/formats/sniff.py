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
        text = read_text(path).replace("\r", "\n")
    except WarpcheckError:
        return True
    found = format_of_text(text)
    return path.suffix.lower() in found.suffixes and found.holds_kernel(path, text)


def may_hold_code(path: Path) -> bool:
    ordinary = path.name.startswith(("test_", "__", ".")) or path.name.endswith("_test.py")
    return (
        path.suffix.lower() in SUFFIXES and not ordinary and path.stem.lower() not in ("conftest", "readme")
    )
