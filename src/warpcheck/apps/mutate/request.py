"""What a front asks of the process that tries mutants. Importing this does not import torch."""

from dataclasses import dataclass

from warpcheck.engine.request import Request


@dataclass(frozen=True, kw_only=True)
class MutationRequest:
    request: Request
    most: int | None = None
    """For each target."""
    only: tuple[str, ...] = ()
    """Ids of mutants, or kinds of change."""
    done: tuple[str, ...] = ()
    """Ids of mutants that an earlier run has tried."""
    job: int = 0
    jobs: int = 1


@dataclass(frozen=True, kw_only=True)
class Original:
    """What the gate made of a target's own source. It comes before that target's mutants."""

    target: str
    cases: int
    """Those that were judged. A mutant that survives gets as many."""
    findings: int
    mutants: int
    chosen: int
