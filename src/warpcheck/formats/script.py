"""A user's file as Python text, however it was saved or wrapped."""

import ast
import linecache
from dataclasses import dataclass
from pathlib import Path

from warpcheck.formats.fences import code_in_fences, parse
from warpcheck.model.errors import WarpcheckError
from warpcheck.toolchain.decoding import decode

_MAX_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Script:
    path: Path
    text: str
    """The code, on the same lines as in the file."""
    statements: tuple[ast.stmt, ...]
    """All of them, or those before `syntax_error`."""
    syntax_error: SyntaxError | None = None


def read_script(path: Path, source: str | None, blame: type[Exception]) -> Script:
    """Parse `source`, or else the file. Raises `blame` where there is no code to parse."""
    text = read_text(path, blame) if source is None else source
    text = text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
    # Joining two files that each have a byte-order mark leaves one in the middle.
    text = text.replace("\n\ufeff", "\n")
    if "\0" in text:
        raise blame(f"{path}: this is a binary file, not Python source")
    if not text.strip():
        raise blame(f"{path}: the file is empty")
    parsed = parse(text, str(path))
    if isinstance(parsed, SyntaxError) and (code := code_in_fences(text)) is not None:
        text, parsed = code, parse(code, str(path))
    if isinstance(parsed, SyntaxError) and "U+00A0" in parsed.msg:
        # Code that was copied from a web page is indented with no-break spaces.
        return read_script(path, text.replace("\xa0", " "), blame)
    # Tracebacks, Triton and our builds read source from here. Without a time, an entry never goes stale.
    linecache.cache[str(path)] = (len(text), None, [f"{line}\n" for line in text.split("\n")], str(path))
    if isinstance(parsed, SyntaxError):
        return Script(path, text, _statements_before(parsed, text), parsed)
    return Script(path, text, tuple(parsed.body))


def read_text(path: Path, blame: type[Exception] = WarpcheckError) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise WarpcheckError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise blame(f"{path}: the file is over {_MAX_BYTES >> 20} MiB, too large for Python source")
    return decode(data)


def _statements_before(error: SyntaxError, text: str) -> tuple[ast.stmt, ...]:
    lines = text.split("\n")
    end = min(error.lineno or 1, len(lines)) - 1
    while end > 0:
        if not lines[end][:1].strip() or lines[end].startswith("#"):
            end -= 1
            continue
        parsed = parse("\n".join(lines[:end]))
        if not isinstance(parsed, SyntaxError):
            return tuple(parsed.body)
        end = min(end, parsed.lineno or 1) - 1
    return ()
