"""Turns return addresses into the user's own `file:line`."""

import functools
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from warpcheck.emulator.compiler import INCLUDE
from warpcheck.toolchain import plain_bindings
from warpcheck.toolchain.cache import cache_root
from warpcheck.toolchain.prebuilt import OWN_LIBRARY

_LOCATION = re.compile(r"(.+):([1-9]\d*)(?: \(discriminator \d+\))?")
_OTHERS_FOLDERS = (INCLUDE, plain_bindings.FOLDER, plain_bindings.TORCH)
_SYSTEM_HEADER = re.compile(r"/include/c\+\+/|^/usr/(include|lib)/")


def user_line(frames: Iterable[tuple[Path, int]]) -> str | None:
    """The innermost line that is neither ours, torch's nor the system's."""
    for library, offset in frames:
        is_kernel = library.is_relative_to(cache_root()) and not library.name.startswith(OWN_LIBRARY)
        if is_kernel and (line := _user_line_at(library, offset)):
            return line
    return None


@functools.cache
def _user_line_at(library: Path, offset: int) -> str | None:
    # addr2line comes with the linker, so it is missing only from an all-LLVM system.
    tool = shutil.which("addr2line") or shutil.which("llvm-addr2line")
    if tool is None:
        return None
    # A return address may already belong to the line after the call.
    command = [tool, "--inlines", "-e", str(library), hex(offset - 1)]
    output = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
    for match in filter(None, map(_LOCATION.fullmatch, output.splitlines())):
        file = Path(match[1])
        if not (any(map(file.is_relative_to, _OTHERS_FOLDERS)) or _SYSTEM_HEADER.search(match[1])):
            # The compiler puts a source that has only a name, and no path, in the build folder.
            shown = file.relative_to(library.parent) if file.is_relative_to(library.parent) else file
            return f"{shown}:{match[2]}"
    return None
