"""Just enough of C++'s grammar to find the places where a small change still compiles."""

import re
from collections.abc import Iterator

from warpcheck.toolchain.lexer import Tokens, directives

Change = tuple[int, int, str]
"""The first and last token, and what replaces them."""

REAL_TYPES = ("float", "double", "scalar_t", "acc_t", "accscalar_t")
_LINE = re.compile(r'[ \t]*#line (\d+) "(.*)"\r?\n')
_NOT_TYPES = frozenset({"return", "else", "do", "case"})
_CHECKS = re.compile(r"assert|CHECK|printf", re.IGNORECASE)


class Code(Tokens):
    def __init__(self, source: str, *, has_16_bits: bool = False) -> None:
        super().__init__(source)
        self.source = source
        self.has_16_bits = has_16_bits
        """Whether a template's element type may be a 16-bit one."""
        self._marks = [mark for line in directives(source) if (mark := _LINE.match(source, line.start()))]

    def span(self, first: int, last: int) -> tuple[int, int]:
        """The characters of these tokens, both included."""
        return self[first].offset, self[last].offset + len(self[last].text)

    def written(self, first: int, last: int) -> str:
        return self.spelled(first, last + 1)

    def origin(self, offset: int) -> tuple[str, int]:
        """The user's own file and line."""
        marks = [mark for mark in self._marks if mark.end() <= offset]
        if not marks:
            return "source", self.source.count("\n", 0, offset) + 1
        file = re.sub(r"\\(.)", r"\1", marks[-1][2])
        return file, int(marks[-1][1]) + self.source.count("\n", marks[-1].end(), offset)

    def device_bodies(self) -> Iterator[range]:
        done = 0
        for at in sorted(self.find("__global__") + self.find("__device__")):
            if at >= done and self[at].directive is None and (body := self._body_after(at)) is not None:
                done = body.stop
                yield body

    def changeable(self, within: range) -> Iterator[int]:
        """Leaves out preprocessor lines, and checks and messages, which compute nothing."""
        skip_to = 0
        for at in within:
            if _CHECKS.search(self.text(at)) and self.text(at + 1) == "(":
                skip_to = self.closer(at + 1) or at
            if at > skip_to and self[at].directive is None:
                yield at

    def operator(self, at: int) -> str:
        """The whole operator that starts at this token, or nothing where it starts earlier."""
        if not self._is_sign(at) or (not self[at].space and self._joins(at - 1, at)):
            return ""
        last = at
        while not self[last + 1].space and self._joins(last, last + 1):
            last += 1
        return self.written(at, last)

    def is_binary(self, at: int) -> bool:
        before = self.text(at - 1)
        return (
            before in (")", "]") or (before[-1:].isalnum() and before not in _NOT_TYPES) or before[-1] in "._"
        )

    def is_comparison(self, at: int) -> bool:
        """A template's brackets come in pairs, with no space between a name and the first."""
        if self.operator(at) in ("<=", ">="):
            return True
        if self.operator(at) == "<":
            return self._template_end(at) is None
        start = self.statement_start(at)
        ends = (self._template_end(each) for each in range(start, at) if self.text(each) == "<")
        return self.operator(at) == ">" and at not in ends

    def operand_end(self, at: int) -> int | None:
        """The last token of a name with its members, subscripts and arguments."""
        if not self.text(at).isidentifier():
            return None
        while True:
            if self.text(at + 1) in (".", "->", "::"):
                at += 2
            elif self.text(at + 1) in ("(", "[") and (closer := self.closer(at + 1)) is not None:
                at = closer
            else:
                return at

    def is_declared(self, name: int) -> bool:
        """Whether this name stands in a declaration, before any initial value."""
        start = self.statement_start(name)
        if any(self.text(at) in ("=", "(", "?") for at in self.level(start) if at < name):
            return self.text(name - 1) == "," and name in self.level(start)
        words = [at for at in self.level(start) if at <= name and self.text(at).isidentifier()]
        return (
            len(words) > 1
            and words[-1] == name
            and self.text(start) not in _NOT_TYPES
            and self.text(name - 1) not in (".", "->")
        )

    def is_real(self, name: int) -> bool:
        """By the nearest declaration before it."""
        for at in reversed(self.find(self.text(name))):
            if at < name and self[at].directive is None and self.is_declared(at):
                words = [self.text(each) for each in range(self.statement_start(at), at)]
                return any(word in REAL_TYPES for word in words[:3])
        return False

    def assignment(self, at: int) -> tuple[int, str, int] | None:
        """Of a statement that is one `=` or `+=`: its left side's end, the sign, and its own end."""
        starts = self.text(at - 1) in (";", "{", "}", ")") or self[at - 1].directive
        left = self.operand_end(at) if starts else None
        if left is None or (sign := self.operator(left + 1)) not in ("=", "+="):
            return None
        end = next((each for each in self.level(left + 1) if self.text(each) in (";", ",")), 0)
        return (left, sign, end - 1) if end and self.text(end) == ";" else None

    def running_value(self, at: int) -> tuple[int, str, str] | None:
        """Of a statement that updates a real number from itself: its last token, the name, and the value."""
        if (found := self.assignment(at)) is None or not self.is_real(at):
            return None
        left, sign, last = found
        name, value = self.written(at, left), self.written(left + 1 + len(sign), last)
        if sign == "+=":
            return last, name, f"{name} + ({value})"
        return (last, name, value) if self.text(at) in map(self.text, range(left + 2, last + 1)) else None

    def _body_after(self, at: int) -> range | None:
        for each in self.level(at):
            if self.text(each) in (";", "="):
                return None
            if self.text(each) == "{" and (closer := self.closer(each)) is not None:
                return range(each + 1, closer)
        return None

    def _template_end(self, opener: int) -> int | None:
        if self[opener].space or not self.text(opener - 1).isidentifier():
            return None
        depth = 0
        for at in self.level(opener):
            if self.text(at) in (";", "?", "{", "|") or self.reads(at, "&", "&"):
                return None
            depth += (self.text(at) == "<") - (self.text(at) == ">")
            if not depth:
                return at
        return None

    def _is_sign(self, at: int) -> bool:
        return len(self.text(at)) == 1 and self.text(at) in "+-*/%<>=!&|^"

    def _joins(self, left: int, right: int) -> bool:
        return self._is_sign(left) and (
            self.text(right) == "=" or (self.text(right) == self.text(left) and self.text(left) in "+-<>&|")
        )
