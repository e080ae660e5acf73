"""The fields of a JSON or YAML file. Whatever is missing or wrong is reported with its file and its name."""

import json
import keyword
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from warpcheck.formats.script import read_text
from warpcheck.model.errors import WarpcheckError

_REQUIRED = object()
_LONGEST_NAME = 255


@dataclass(frozen=True)
class Field:
    value: Any
    place: str
    """The file, with the line where it holds a record on each."""
    name: str = ""

    def refuse(self, complaint: str) -> NoReturn:
        raise WarpcheckError(f"{self.place}: {f'`{self.name}`' if self.name else 'it'} {complaint}")

    def get(self, key: str, default: Any = _REQUIRED) -> "Field":
        """With a default, null counts as absent."""
        table, name = self._of(dict, "an object"), f"{self.name}.{key}".removeprefix(".")
        if default is _REQUIRED and key not in table:
            Field(None, self.place, name).refuse("is missing")
        is_given = default is _REQUIRED or table.get(key) is not None
        return Field(table[key] if is_given else default, self.place, name)

    def entries(self) -> dict[str, "Field"]:
        return {key: self.get(key) for key in self._of(dict, "an object")}

    def named_entries(self) -> dict[str, "Field"]:
        """Of an object whose keys become variables."""
        for key, entry in self.entries().items():
            if not (isinstance(key, str) and key.isidentifier()) or keyword.iskeyword(key):
                entry.refuse("must have a name that Python allows for a variable")
        return self.entries()

    def items(self) -> list["Field"]:
        return [
            Field(item, self.place, f"{self.name}[{i}]") for i, item in enumerate(self._of(list, "a list"))
        ]

    def text(self) -> str:
        return self._of(str, "text")

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def flag(self) -> bool:
        return self._of(bool, "true or false")

    def count(self) -> int:
        return self._that(type(self.value) is int and self.value >= 0, "a whole number of 0 or more")

    def number(self) -> float:
        return self._that(isinstance(self.value, int | float), "a number")

    def amount(self, most: float = math.inf) -> float:
        words = "a number of 0 or more" if most == math.inf else f"a number from 0 to {most:g}"
        return self._that(type(self.value) in (int, float) and 0 <= self.value <= most, words)

    def one_of(self, known: Collection[str]) -> str:
        return self._that(isinstance(self.value, str) and self.value in known, f"one of {', '.join(known)}")

    def path(self, levels_up: int = 0) -> PurePosixPath:
        """A relative one that stays in its folder, or in the one that is `levels_up` above it."""
        path = PurePosixPath(self.text())
        longest = max((len(part.encode(errors="replace")) for part in path.parts), default=0)
        self._that(0 < longest <= _LONGEST_NAME and "\0" not in self.value, "a file's path")
        if path.is_absolute() or path.parts.count("..") > levels_up:
            self.refuse(f"leaves its folder: {self.value!r:.200}")
        return path

    def _of(self, kind: type, words: str) -> Any:
        return self._that(isinstance(self.value, kind), words)

    def _that(self, holds: bool, words: str) -> Any:
        if not holds:
            self.refuse(f"must be {words}, not {self.value!r:.60}")
        return self.value


def read_json(path: Path) -> Field:
    return _parsed(json.loads, read_text(path), str(path), "JSON")


def read_json_lines(path: Path) -> list[Field]:
    lines = enumerate(read_text(path).split("\n"), 1)
    return [_parsed(json.loads, line, f"{path}:{number}", "JSON") for number, line in lines if line.strip()]


def read_yaml(path: Path) -> Field:
    import yaml

    return _parsed(yaml.safe_load, read_text(path), str(path), "YAML", yaml.YAMLError)


def _parsed(
    parse: Callable[[str], Any], text: str, place: str, language: str, *errors: type[Exception]
) -> Field:
    errors += (ValueError, RecursionError)
    try:
        return Field(parse(text), place)
    except errors as error:
        raise WarpcheckError(f"{place}: this is not {language}: {' '.join(str(error).split())}") from None
