"""The C++ lexer: comments, literals, directives and brackets, with every offset kept.

`masked` gives text to search with regular expressions. `Tokens` is slower, and can be edited and joined.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_SPLICE = r"\\\r?\n"
_REST_OF_LINE = rf"(?:[^\n\\]+|{_SPLICE}|\\)*+"
_COMMENT = rf"//{_REST_OF_LINE}|/\*.*?\*/"
_RAW_PREFIX = r'(?:u8|[uUL])?R"'
_LITERAL = rf"""{_RAW_PREFIX}(?P<tag>[^\s()\\]*)\(.*?\)(?P=tag)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
# The quote in a number such as 1'000 starts no literal.
_WORD = r"\.?\d(?:[eEpP][+-]|'?\w|\.)*|\w+"
_TOKEN = re.compile(rf"((?:\s|{_SPLICE}|{_COMMENT})*+)({_LITERAL}|{_WORD}|::|->|##|.|\Z)", re.DOTALL)
_CODE_THEN_HIDDEN = re.compile(
    rf"""((?:[^\w"'/]+|(?!{_RAW_PREFIX})(?:{_WORD})|/(?![/*]))*+)({_COMMENT}|{_LITERAL})?""", re.DOTALL
)
_DIRECTIVE = re.compile(rf"^[^\S\n]*(#){_REST_OF_LINE}", re.MULTILINE)
_DEFINE = re.compile(r"\s*#\s*define[\s\\]+(\w+)(.*)", re.DOTALL)
_BRACKET = re.compile(r"[][(){}]")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class CannotParse(Exception):
    """The source may be valid C++, but only a compiler can make sense of it."""


@lru_cache(maxsize=16)  # A build asks several questions about each source.
def masked(source: str) -> str:
    """`source` with comments and literals turned into spaces. A line break inside one ends no directive."""
    return _CODE_THEN_HIDDEN.sub(lambda match: match[1].ljust(len(match[0])), source)


def directives(source: str) -> list[re.Match[str]]:
    """The preprocessor lines of the masked source."""
    return list(_DIRECTIVE.finditer(masked(source)))


def without_directives(source: str) -> str:
    return _DIRECTIVE.sub(lambda match: " " * len(match[0]), masked(source))


def macros(source: str) -> list[tuple[str, str]]:
    """The name in each `#define`, and all that follows the name."""
    return [(match[1], match[2]) for line in directives(source) if (match := _DEFINE.match(line[0]))]


def closing(code: str, opening: int) -> int:
    """The offset just after the bracket that closes the one at `opening`, in masked code."""
    depth = 0
    for match in _BRACKET.finditer(code, opening):
        depth += 1 if match[0] in _CLOSERS else -1
        if depth == 0:
            return match.end()
    raise CannotParse("the brackets do not balance")


@dataclass
class Token:
    space: str
    """The white space and comments before it."""
    text: str
    """As written. Edits go to `output`, so that one pass never reads another's."""
    offset: int
    directive: int | None
    """The position of the `#` of the preprocessor line that holds it."""
    output: str


class Tokens(list[Token]):
    def __init__(self, source: str) -> None:
        ends = {line.start(1): line.end() for line in directives(source)}
        directive = end = 0
        for position, match in enumerate(_TOKEN.finditer(source)):
            if (offset := match.start(2)) in ends:
                directive, end = position, ends[offset]
            self.append(Token(match[1], match[2], offset, directive if offset < end else None, match[2]))

    def __str__(self) -> str:
        return "".join(token.space + token.output for token in self)

    def text(self, position: int) -> str:
        return self[position].text if 0 <= position < len(self) else ""

    def reads(self, position: int, *texts: str) -> bool:
        return all(self.text(position + offset) == text for offset, text in enumerate(texts))

    def find(self, *texts: str) -> list[int]:
        return [at for at, token in enumerate(self) if token.text == texts[0] and self.reads(at, *texts)]

    def directives(self, name: str) -> list[range]:
        """The tokens of each preprocessor line of this kind."""
        starts = [at for at in self.find("#", name) if self[at].directive == at]
        return [range(at, max(self.onwards(at)) + 1) for at in starts]

    def onwards(self, start: int) -> Iterator[int]:
        """Positions from `start` to the end of its macro, or else through the code outside macros.

        Of a conditional's branches only the first is followed, since each may open the same bracket.
        """
        home = self[start].directive
        skipping = 0
        for at in range(start, len(self)):
            token = self[at]
            if token.directive == home and not skipping:
                yield at
            elif home is not None:
                return
            elif token.directive == at:
                name = self.text(at + 1)
                if skipping:
                    skipping += name.startswith("if") - (name == "endif")
                elif name.startswith("el"):
                    skipping = 1

    def level(self, start: int) -> Iterator[int]:
        """As `onwards`, without what brackets hold, up to the bracket that closes around `start`."""
        depth = 0
        for at in self.onwards(start):
            text = self[at].text
            depth -= text in _CLOSERS.values()
            if depth <= 0:
                yield at
            if depth < 0:
                return
            depth += text in _CLOSERS

    def closer(self, opener: int) -> int | None:
        wanted = _CLOSERS[self[opener].text]
        return next((at for at in self.level(opener) if self[at].text == wanted), None)

    def statement_start(self, position: int) -> int:
        home = self[position].directive
        while position and self[position - 1].directive == home and self.text(position - 1) not in ";{}":
            position -= 1
        return position

    def spelled(self, start: int, stop: int) -> str:
        """The edited tokens from `start` up to `stop`, on one line."""
        return "".join(" " * bool(token.space) + token.output for token in self[start:stop]).strip()

    def replace(self, start: int, stop: int, output: str = "") -> None:
        for token in self[start:stop]:
            token.output = "\n" * token.text.count("\n")
        self[start].output = output + self[start].output
