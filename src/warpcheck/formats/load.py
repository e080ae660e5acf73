"""The list of file formats, and the choice among them by a file's text alone. It never imports torch."""

import re
from pathlib import Path

from warpcheck.formats.base import Format, Side, Subject
from warpcheck.formats.makers import imports_warpcheck, makes_target
from warpcheck.formats.pair_format import PairFormat
from warpcheck.formats.running import text_of
from warpcheck.formats.script import read_script, read_text
from warpcheck.formats.target_format import TargetFormat
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenReference, WarpcheckError

FORMATS: tuple[Format, ...] = (PairFormat(), TargetFormat())
"""The first that recognises a file reads it. The last takes any file."""
SUFFIXES = {suffix for each in FORMATS for suffix in each.suffixes}
_ONLY_IN_PAIRS = re.compile(r"\b(ModelNew|get_init_inputs)\b")
_DEFINED = re.compile(r"^(class ModelNew|def get_inputs)\b", re.MULTILINE)


def format_of_text(text: str, *, has_kernel_file: bool = False) -> Format:
    return next(each for each in FORMATS if each.recognises(text, has_kernel_file=has_kernel_file))


def format_of(address: Address) -> Format:
    text = read_script(address.file, address.source, BrokenReference).text
    if address.has_kernel_file or address.source is not None:
        return format_of_text(text, has_kernel_file=address.has_kernel_file)
    return _format_of_file(address.file, text)


def _format_of_file(path: Path, text: str) -> Format:
    """A file may define a `Model`, and leave it to a helper to make the target."""
    found = format_of_text(text)
    is_doubtful = found.is_standalone and "ModelNew" not in text
    return FORMATS[-1] if is_doubtful and makes_target(path, text) else found


def load_subjects(address: Address) -> list[Subject]:
    return format_of(address).load(address)


def load_kernel(address: Address) -> tuple[Side, Side]:
    return format_of(address).load_kernel(address)


def is_gate_file(path: Path) -> bool:
    """Broken files count, so that the gate reports them. So may another tool's: see `is_ours`."""
    if not may_hold_code(path):
        # Tests use the names of a pair for their own ends, so they must leave no doubt.
        if path.suffix != ".py" or path.name.startswith((".", "conftest.")):
            return False
        text = text_of(path)
        return makes_target(path, text) or len(set(_DEFINED.findall(text))) == 2
    try:
        text = read_text(path)
    except WarpcheckError:
        return True
    found = _format_of_file(path, text)
    return path.suffix.lower() in found.suffixes and found.holds_kernel(path, text)


def is_ours(path: Path) -> bool:
    """Whether its text shows it to be written for warpcheck, or to be of a pair."""
    suffix = path.suffix.lower()
    text = text_of(path) if suffix in SUFFIXES else ""
    if _ONLY_IN_PAIRS.search(text) and format_of_text(text).is_standalone:
        return True
    return suffix == ".py" and (imports_warpcheck(path, text) or makes_target(path, text))


def may_hold_code(path: Path) -> bool:
    is_test = path.name.startswith("test_") or path.name.endswith("_test.py")
    is_aside = path.name.startswith(("__", ".")) or path.stem.lower() in ("conftest", "readme")
    return path.suffix.lower() in SUFFIXES and not is_test and not is_aside
