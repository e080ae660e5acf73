"""Splits C++ into tokens that can be edited and joined again, with every line where it was."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_SPACE = r"(?:\s|\\\r?\n|//(?:\\\r?\n|[^\n])*|/\*.*?\*/)*+"
_TOKEN = re.compile(
    rf"""(?P<space>{_SPACE})
    (?P<text>
        (?:u8|[uUL])?R"(?P<fence>[^\s()\\]*)\(.*?\)(?P=fence)"
      | "(?:\\.|[^"\\\n])*"
      | '(?:\\.|[^'\\\n])*'
      | \.?\d(?:[eEpP][+-]|'?\w|\.)*
      | \w+ | :: | -> | \#\# | . | \Z
    )""",
    re.VERBOSE | re.DOTALL,
)
_NOT_A_LINE_BREAK = re.compile(r"\\\r?\n|/\*.*?\*/|(//[^\n]*)", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass
class Token:
    space: str
    """The white space and comments before it."""
    text: str
    """As written. Edits go to `output`, so that one pass never reads another's."""
    directive: int | None
    """The position of the `#` of the preprocessor line that holds it."""
    output: str


class Tokens(list[Token]):
    def __init__(self, source: str) -> None:
        directive = None
        for position, match in enumerate(_TOKEN.finditer(source)):
            space, text = match["space"], match["text"]
            if position == 0 or ("\n" in space and "\n" in _NOT_A_LINE_BREAK.sub("", space)):
                directive = position if text == "#" else None
            self.append(Token(space, text, directive if text else None, text))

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
