"""What the formats of kernel benchmarks add: a problem apart from its solutions, and a rule of their own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from warpcheck.formats.base import Format
from warpcheck.formats.running import blaming, describe
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenKernel, Unsupported, WarpcheckError
from warpcheck.model.vocabulary import Precision

T = TypeVar("T")
Rule = Callable[[], None]
"""Raises `Rejected` or `BrokenKernel` if the kernel fails it, and `WarpcheckError` if it cannot tell."""
TOO_LARGE = "the file's own sizes are too large for this device"
_TOOLKITS = (
    "triton", "tilelang", "helion", "cutlass", "cuda", "cudnn", "flashinfer", "fla", "aiter", "cupy",
    "einops",
)  # fmt: skip


class Rejected(Exception):
    pass


class TooLarge(WarpcheckError):
    pass


class Referee(Protocol):
    """Makes a rule's calls on a device, and says whose fault an error is."""

    @property
    def device(self) -> Any: ...
    def as_reference(self, call: Callable[[], T]) -> T: ...
    def as_kernel(self, call: Callable[[], T]) -> T: ...
    def afford(self, elements: Callable[[], int]) -> None:
        """Raises `TooLarge`. The inputs are counted only on a device that has a limit."""


class Benchmark(Format):
    """By default a problem's file is known by its suffix, and each solution has a file of its own."""

    is_standalone = True

    def recognises(self, text: str, *, has_kernel_file: bool = False) -> bool:
        return True

    def holds_kernel(self, path: Path, text: str) -> bool:
        return False

    def is_only_a_kernel(self, text: str) -> bool:
        return True

    def rule_name(self, address: Address) -> str:
        raise NotImplementedError

    def rule(self, address: Address, referee: Referee) -> Rule:
        """It is applied again, with more memory, after `TooLarge`."""
        raise NotImplementedError

    def problem_of(self, solution: Path, references: Path | None = None) -> Path | None:
        """None if the file is no solution of this format. Raises if its problem is missing."""
        return None

    def companions(self, address: Address) -> list[Path]:
        """The other files that decide a verdict, as far as they can be told."""
        return []


def on_each(cases: Sequence[T], apply: Callable[[T], None]) -> None:
    """One case that fails settles a rule, even if others cannot be tried."""
    untried: list[WarpcheckError] = []
    for case in cases:
        try:
            apply(case)
        except WarpcheckError as error:
            untried.append(error)
    if untried:
        # More memory may settle a large case, whatever stopped the first.
        kind = TooLarge if any(isinstance(error, TooLarge) for error in untried) else WarpcheckError
        passed = len(cases) - len(untried)
        raise kind(f"only {passed} of {len(cases)} listed cases could be tried: {untried[0]}")


def solution_name(address: Address, problem: str) -> str:
    """Solutions to many problems are called `solution` or `submission`, and each needs its own reports."""
    stem = address.default_name
    return stem if address.name or problem in stem else f"{problem}-{stem}"


@contextmanager
def importing_kernel(path: Path, declared: Sequence[str] = ()) -> Iterator[None]:
    """A toolkit that this machine lacks is no fault of the kernel's."""
    with blaming(BrokenKernel, path, "the kernel fails on import"):
        try:
            yield
        except ModuleNotFoundError as error:
            if (package := str(error.name).partition(".")[0]) in (*_TOOLKITS, *declared):
                raise Unsupported(f"{describe(error, path)}; install {package} to check it") from None
            raise


def precision_within(rtol: float | None) -> tuple[str | None, list[str]]:
    """The arithmetic that a problem invites by stating this tolerance, and a note that says so."""
    for precision, roundoff in ((Precision.HALF, 2.0**-8), (Precision.TF32, 2.0**-11)):
        if rtol is not None and rtol >= roundoff:
            return precision, [
                f"the problem states rtol={rtol:g}, so `--precision {precision}` is the default"
            ]
    return None, []
