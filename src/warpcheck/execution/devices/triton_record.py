"""Adds what Triton's interpreter did during a case to what the emulator saw."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from warpcheck.emulator.binding import STEPS_PER_EFFORT
from warpcheck.emulator.knowledge import Knowledge
from warpcheck.model.errors import Unsupported
from warpcheck.model.observation import Conditions, DeviceFault, Observation
from warpcheck.model.trace import Line

# A step is one operation on a small tile; a large tile or an access takes several.
# This many take about a second.
STEPS_AT_EFFORT_ONE = 125_000


class Record:
    def __init__(self) -> None:
        self.begin(Conditions())
        self.steps_left: float = math.inf
        self.notes: dict[str, None] = {}
        """For the life of the process."""
        self.captured: list[Callable[[], object]] | None = None
        """The work of the CUDA graph that is being captured."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def begin(self, conditions: Conditions) -> None:
        self.conditions = conditions
        self.steps_left = STEPS_AT_EFFORT_ONE * conditions.effort
        self.knowledge: Knowledge | None = None
        """Once the case is being sampled."""
        self.looks_ahead = False
        """Whether a launch ends as soon as its first programs show that the budget is far too small."""
        self.launches = 0
        self.stores: list[tuple[Any, Line]] = []
        """The addresses of each, while an element is watched."""
        self.held: list[object] = []
        self.fault: DeviceFault | None = None
        self.unaffordable: str | None = None
        self.unsupported: str | None = None

    def last_store(self, address: int) -> tuple[Line, ...]:
        return next(((line,) for addresses, line in reversed(self.stores) if address in addresses), ())

    def added_to(self, seen: Observation) -> Observation:
        if self.conditions.find_races and self.launches and not (seen.launches or seen.fault or self.fault):
            self.unsupported = self.unsupported or "Triton's interpreter has no threads to track"
        spent = max(self.conditions.effort - self.steps_left / STEPS_AT_EFFORT_ONE, 0)
        return replace(
            seen,
            steps=seen.steps + int(spent * STEPS_PER_EFFORT),
            launches=(seen.launches or 0) + self.launches,
            fault=seen.fault or self.fault,
            unaffordable=seen.unaffordable or self.unaffordable,
            unsupported=seen.unsupported or self.unsupported,
        )


record = Record()


def refuse(reason: str) -> NoReturn:
    """Report a limit of the interpreter. It is recorded too, in case the kernel's file catches it."""
    record.unsupported = record.unsupported or reason
    raise Unsupported(reason) from None
