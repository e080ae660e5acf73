"""The lines with which a script gets hold of the kernel."""

from dataclasses import dataclass
from pathlib import Path

from warpcheck.formats.exported import path_expression
from warpcheck.formats.load import format_of
from warpcheck.formats.subject import Subject
from warpcheck.model.address import Address
from warpcheck.report.export.literals import Literals, import_path


@dataclass(frozen=True)
class Source:
    address: Address
    subject: Subject

    def path(self, path: Path) -> str:
        return path_expression(path, self.address.root)

    def loading(self, literals: Literals) -> list[str]:
        """Lines that bind `kernel`."""
        file_format = format_of(self.address)
        folders = dict.fromkeys(file_format.import_folders(self.address))
        first = f"sys.path[:0] = [{', '.join(f'str({self.path(folder)})' for folder in folders)}]"
        if not self.subject.has_kernel or (path := import_path(self.subject.target.kernel)) is None:
            return [first, *file_format.loading_lines(self.address, literals.imports)]
        module, name = path
        if name.isidentifier():
            return [first, f"from {module} import {name} as kernel"]
        return [first, f"import {module}", f"kernel = {module}.{name}"]
