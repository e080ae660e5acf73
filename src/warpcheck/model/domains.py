"""What a tensor's values may be. A domain holds at every reach and while shrinking."""

from dataclasses import dataclass
from typing import Literal

DomainKind = Literal[
    "normal", "uniform", "interval", "positive", "gate", "log_gate", "unit_norm", "signs", "mask",
    "indices", "cu_seqlens",
]  # fmt: skip


@dataclass(frozen=True)
class Domain:
    kind: DomainKind
    numbers: tuple[float, ...] = ()
    limit: str | None = None
    """A formula for the exclusive bound of indices, or for the last of `cu_seqlens`."""

    @property
    def is_unbounded(self) -> bool:
        return self.kind in ("normal", "uniform")

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("signs", "mask", "indices", "cu_seqlens")


ANY_REAL = Domain("normal", (0.0, 1.0))
