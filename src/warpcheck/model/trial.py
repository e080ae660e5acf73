"""A trial: the record of one run of one case."""

from __future__ import annotations

from dataclasses import dataclass, field

from warpcheck.model.budget import Budget
from warpcheck.model.case import Case
from warpcheck.model.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What running a kernel has shown about it."""

    configurations: int = 1
    """The most that any of its autotuners has."""
    uses_triton: bool = False
    has_launched: bool = False
    has_compiled_code: bool = False
    build_failed: bool = False

    def __or__(self, other: Traits) -> Traits:
        return Traits(**{name: max(value, getattr(other, name)) for name, value in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Trial(Outcome):
    case: Case
    budget: Budget
    cost: Budget | None = None
    """The least budget that it fits. None where the reference gave no answer."""
    seconds: float = 0.0
    """In the kernel worker."""
    ended: float = 0.0
    """On the search's clock, which stops for builds."""
    worker: int | None = None
    """The number of the lasting worker that ran it."""
    lost_worker: bool = False
    """Whether the next trial needs a new one."""
    has_outputs: bool = False
    """Whether the kernel's calls ran to their end."""
    can_vary: frozenset[str] = frozenset()
    """The weights that both sides have, and that a case may set."""
    traits: Traits = field(default_factory=Traits)
