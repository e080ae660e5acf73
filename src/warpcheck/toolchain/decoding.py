"""Turns the bytes of a user's source file, Python or C++, into text."""

import math
from codecs import BOM_UTF8
from contextlib import suppress
from io import BytesIO
from tokenize import detect_encoding

from charset_normalizer import from_bytes

# Latin-1 accepts any bytes. Other code pages differ only outside ASCII, which is nearly always in comments.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> str:
    """Every line of the result ends in a line feed alone."""
    return _decoded(data).replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    with suppress(SyntaxError, UnicodeError, LookupError):
        # As Python reads it: by its `coding:` line, or as UTF-8.
        return data.decode(detect_encoding(BytesIO(data).readline)[0])
    data = data.removeprefix(BOM_UTF8)  # Windows-1252 text may have been appended to a file that has one.
    # The first encoding that fits wins. Scoring more than one byte misreads UTF-8 that is rich in symbols.
    matches = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(matches.best())
