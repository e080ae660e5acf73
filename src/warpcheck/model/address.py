"""Where targets come from. An address is all that a front knows of the user's code."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from warpcheck.model.mutants import Tampering

ANY_KERNEL_FILE = "/warpcheck/any-kernel-file.py"


@dataclass(frozen=True, kw_only=True)
class Address:
    root: Path
    """The project's folder, which goes on `sys.path`."""
    file: Path
    """A pair file, a reference's file or a file of targets. Absolute; only a name where `source` is set."""
    kernel_file: Path | None = None
    name: str | None = None
    """One target of the file. All of them where None."""
    source: str | None = None
    """The text of `file`, where it came as text."""
    kernel_source: str | None = None
    shares_builds: bool = False
    """Compilers are told that the kernel's file is `ANY_KERNEL_FILE`, so that its copies are built once."""
    temporary: Path | None = None
    """The folder that `tempfile` gives a pair, where it must not share the usual one."""
    tampering: Tampering | None = None

    def with_files(self, change: Callable[[Path], Path]) -> Self:
        return replace(
            self, file=change(self.file), kernel_file=self.kernel_file and change(self.kernel_file)
        )


def direct(file: Path) -> Path:
    """With no `..` and no linked folder on the way. The file itself may be a link."""
    return file.parent.resolve() / file.name
