"""Turns the bytes of a user's source file, Python or C++, into text."""

import math
from codecs import BOM_UTF8

from charset_normalizer import from_bytes

# Latin-1 accepts any bytes. Other code pages differ only outside ASCII, which is nearly always in comments.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> str:
    data = data.removeprefix(BOM_UTF8)  # Windows-1252 text may have been appended to a file that has one.
    # The first encoding that fits wins. Scoring more than one byte misreads UTF-8 that is rich in symbols.
    matches = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(matches.best())
