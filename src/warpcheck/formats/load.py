"""The list of file formats, and the choice among them by a file's text alone. It never imports torch."""

from pathlib import Path

from warpcheck.formats.base import Format, Side, Subject
from warpcheck.formats.pair_format import PairFormat
from warpcheck.formats.script import read_script, read_text
from warpcheck.formats.target_format import TargetFormat
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenReference, WarpcheckError

FORMATS: tuple[Format, ...] = (PairFormat(), TargetFormat())
"""The first that recognises a file reads it. The last takes any file."""
SUFFIXES = {suffix for each in FORMATS for suffix in each.suffixes}


def format_of_text(text: str, *, has_kernel_file: bool = False) -> Format:
    return next(each for each in FORMATS if each.recognises(text, has_kernel_file=has_kernel_file))


def format_of(address: Address) -> Format:
    text = read_script(address.file, address.source, BrokenReference).text
    return format_of_text(text, has_kernel_file=address.has_kernel_file)


def load_subjects(address: Address) -> list[Subject]:
    return format_of(address).load(address)


def load_kernel(address: Address) -> tuple[Side, Side]:
    return format_of(address).load_kernel(address)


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
