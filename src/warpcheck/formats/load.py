"""The list of file formats, and the choice among them. Importing this does not import torch."""

from warpcheck.formats.base import Format, Side
from warpcheck.formats.pair_format import PairFormat
from warpcheck.formats.script import read_script
from warpcheck.formats.subject import Subject
from warpcheck.formats.target_format import TargetFormat
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenReference

FORMATS: tuple[Format, ...] = (PairFormat(), TargetFormat())
"""The first that recognises a file reads it. The last takes any file."""


def format_of_text(text: str, *, has_kernel_file: bool = False) -> Format:
    return next(each for each in FORMATS if each.recognises(text, has_kernel_file=has_kernel_file))


def format_of(address: Address) -> Format:
    text = read_script(address.file, address.source, BrokenReference).text
    return format_of_text(text, has_kernel_file=address.has_kernel_file)


def load_subjects(address: Address) -> list[Subject]:
    return format_of(address).load(address)


def load_kernel(address: Address) -> tuple[Side, Side]:
    return format_of(address).load_kernel(address)
