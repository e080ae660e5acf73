"""`results.jsonl`, which is all the state that a sweep has."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from warpcheck.apps.sweep.task import Row
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.json import from_json
from warpcheck.model.result import Result

RESULTS = "results.jsonl"
_ROW_START = b'{"format":'
_OWN_KEYS = {"fingerprint", "kernelbench", "kernelbench_reason", "limits_met", "verdict"}


class Journal:
    """A kernel's last whole line counts. The index lives on disk, so that memory does not grow with it."""

    def __init__(self, path: Path, file: BinaryIO, index: sqlite3.Connection) -> None:
        self.path = path
        self.seed: int | None = None
        """The seed of the latest row."""
        self._file = file
        self._index = index
        self._index.execute("pragma cache_size = 64")
        self._index.execute("create table rows (name blob primary key, start integer)")
        self._lines = 0
        self._read()

    def __len__(self) -> int:
        return self._index.execute("select count(*) from rows").fetchone()[0]

    def row(self, name: str) -> Row | None:
        found = self._index.execute("select start from rows where name = ?", [_key(name)]).fetchone()
        return found and json.loads(self._line_at(found[0]))

    def append(self, row: Row) -> None:
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self._lines += 1
        self._note(row, start)

    def tidy(self) -> None:
        """Drop the lines that are damaged or that later ones replace. Nothing may be appended after this."""
        if self._lines == len(self):
            return
        draft = self.path.with_name(f".{self.path.name}.draft")
        with draft.open("wb") as file:
            for (start,) in self._index.execute("select start from rows order by start"):
                file.write(self._line_at(start))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def _read(self) -> None:
        start = self._file.seek(0)
        for line in self._file:
            self._lines += 1
            if (row := self._parse(line)) is not None:
                self._note(row, start)
            start += len(line)
        if start and not line.endswith(b"\n"):
            # End a line that a kill cut short, so that the next row starts on its own line.
            self._file.write(b"\n")
            self._file.flush()

    def _parse(self, line: bytes) -> Row | None:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            # Drop only what a kill (half a row) or a power cut (zeros) leaves. Other text is an error.
            if _ROW_START.startswith(line.strip().partition(b"\0")[0][: len(_ROW_START)]):
                return None
            row = None
        with suppress(ValueError):
            from_json(Result, row)
            if row.keys() >= _OWN_KEYS:
                return row
        raise WarpcheckError(
            f"{self.path}:{self._lines} is no row of a sweep by this version of warpcheck. "
            "Remove the line, or choose another folder for --out."
        )

    def _note(self, row: Row, start: int) -> None:
        self._index.execute("insert or replace into rows values (?, ?)", [_key(row["target"]), start])
        self.seed = row["seed"]

    def _line_at(self, start: int) -> bytes:
        self._file.seek(start)
        return self._file.readline()


def _key(name: str) -> bytes:
    return name.encode(errors="backslashreplace")


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(out / ".lock", blocking=False))
            file = stack.enter_context((out / RESULTS).open("a+b"))
        except Timeout:
            raise WarpcheckError(f"another sweep is writing to {out}") from None
        except OSError as error:
            raise WarpcheckError(f"cannot write to the folder {out}: {error.strerror}") from None
        # With no name, SQLite keeps the database in a temporary file.
        journal = Journal(out / RESULTS, file, stack.enter_context(closing(sqlite3.connect(""))))
        stack.callback(journal.tidy)
        yield journal
