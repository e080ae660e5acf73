"""What one trial reached in the kernel's code, and the atlas that says where in the source that is."""

import struct
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

LESS, EQUAL, GREATER = range(3)
LARGEST_WHOLE = 2**40
"""Larger whole operands are addresses, which differ from run to run."""
_PACKED = struct.Struct("Qdd?")


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @classmethod
    def parse(cls, text: str) -> "Line":
        file, _, number = text.rpartition(":")
        return cls(file, int(number) if number.isdecimal() else 0)


class Point(NamedTuple):
    """A basic block, a comparison, a kernel's instance or an autotune configuration."""

    kind: Literal["block", "comparison", "kernel", "configuration"]
    lines: tuple[Line, ...] = ()
    name: str = ""


_UNKNOWN = Point("block")


class Comparison(NamedTuple):
    site: int
    one: float
    other: float
    is_float: bool

    @property
    def relation(self) -> int:
        return (self.one > self.other) + (self.one >= self.other)

    @property
    def gap(self) -> float:
        return self.one - self.other


def outcome_of(site: int, relation: int) -> int:
    """Points have ids that are multiples of 4, which leaves room for the three outcomes of a comparison."""
    return site + 1 + relation


@dataclass(frozen=True)
class Trace:
    """It is packed, since a log keeps thousands."""

    packed_points: bytes = b""
    packed_comparisons: bytes = b""
    launches: tuple[int, ...] = ()
    """A digest of each launch's shape and arguments, addresses aside."""
    steps: int = 0
    variants: int = 0
    """On a GPU, the same for two trials that launched the same compiled forms of Triton kernels."""

    @classmethod
    def of(
        cls,
        points: Iterable[int],
        comparisons: Iterable[Comparison],
        launches: Iterable[int] = (),
        steps: int = 0,
    ) -> Self:
        packed = b"".join(_PACKED.pack(*each) for each in comparisons)
        return cls(array("Q", points).tobytes(), packed, tuple(launches), steps)

    def with_points_of(self, other: "Trace") -> "Trace":
        return replace(self, packed_points=self.packed_points + other.packed_points)

    @property
    def points(self) -> set[int]:
        return set(array("Q", self.packed_points))

    @property
    def comparisons(self) -> Iterator[Comparison]:
        """For each site, the closest pair of operands with each outcome. Earlier sites come first."""
        return map(Comparison._make, _PACKED.iter_unpack(self.packed_comparisons))

    @property
    def features(self) -> set[int]:
        """Its points, and the outcomes of its comparisons."""
        unpacked = _PACKED.iter_unpack(self.packed_comparisons)
        return self.points | {site + 1 + (one > other) + (one >= other) for site, one, other, _ in unpacked}


@dataclass
class Atlas:
    """The points of the user's kernel, reached or not, and the text of their files."""

    points: dict[int, Point] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)

    def add(self, other: "Atlas") -> None:
        # A GPU knows a kernel too, but not its lines.
        self.points |= {
            number: each for number, each in other.points.items() if each.lines or number not in self.points
        }
        self.sources |= other.sources

    def point(self, feature: int) -> Point:
        return self.points.get(feature - feature % 4, _UNKNOWN)

    def lines(self, features: Iterable[int]) -> set[Line]:
        return {line for feature in features for line in self.point(feature).lines}

    def text(self, line: Line) -> str:
        return "".join(self.sources.get(line.file, [])[line.number - 1 : line.number]).strip()
