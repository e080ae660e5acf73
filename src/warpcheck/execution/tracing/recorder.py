"""Gathers what the running job reaches, whichever language it is in. A kernel worker has one recorder."""

import re
from collections.abc import Iterable
from dataclasses import replace

from warpcheck.model.trace import Atlas, Comparison, Line, Point, Trace
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.origins import source_lines, true_path

# Punctuation is no code. Nor is a line that only refuses a call counted: a right call must never reach it.
_NOT_COUNTED = re.compile(
    r'[\s{}()\[\];,]*(else\b[\s{]*)?(//.*)?$|(throw|raise|return "|AT_ERROR|\w+CHECK\(false)\b'
)
_MOST_LAUNCHES = 64


class Recorder:
    def __init__(self) -> None:
        self._atlas, self._unsent = Atlas(), Atlas()
        self._points: dict[int, None] = {}
        self._closest: dict[tuple[int, int], Comparison] = {}
        self._launches: list[int] = []
        self._variants: set[str] = set()

    def register(self, point: Point, *identity: object) -> int:
        """Its id, which is the same in every worker."""
        number = 4 * int(digest(repr((point.kind, point.name, identity)))[:15], 16)
        if number not in self._atlas.points:
            lines = tuple(
                line for line in self.known(point.lines) if not _NOT_COUNTED.match(self._atlas.text(line))
            )
            self._atlas.points[number] = self._unsent.points[number] = point._replace(lines=lines)
        return number

    def known(self, lines: Iterable[Line]) -> list[Line]:
        """Under their files' true paths. The text of those files goes into the atlas."""
        found = [Line(true_path(file), number) for file, number in lines]
        self.add_sources(line.file for line in found)
        return found

    def add_sources(self, files: Iterable[str]) -> None:
        for file in files:
            if file not in self._atlas.sources:
                self._atlas.sources[file] = self._unsent.sources[file] = source_lines(file)

    def reach(self, *points: int) -> None:
        self._points.update(dict.fromkeys(points))

    def compare(self, comparison: Comparison) -> None:
        key = comparison.site, comparison.relation
        if abs(comparison.gap) < (abs(self._closest[key].gap) if key in self._closest else float("inf")):
            self._closest[key] = comparison

    def launch(self, shape: int) -> None:
        self._launches += [shape] * (len(self._launches) < _MOST_LAUNCHES)

    def use_variant(self, name: str) -> None:
        self._variants.add(name)

    def take(self, steps: int, *, keep_points: bool) -> tuple[Trace, Atlas]:
        """All since the last call, and what has joined the atlas since then."""
        trace = Trace.of(self._points, self._closest.values(), self._launches, steps)
        trace, self._variants = replace(trace, variants=hash(frozenset(self._variants))), set()
        unsent, self._unsent = self._unsent, Atlas()
        self._points, self._closest, self._launches = self._points if keep_points else {}, {}, []
        return trace, unsent


recorder = Recorder()
