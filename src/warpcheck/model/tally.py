"""What a search covered."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

COUNTED = ("judged", "refused", "skipped", "fell_back", "replayed")
"""What became of cases. The last two are among the judged."""
NEVER_JUDGED = "no case of it was judged"
OUT_OF_MEMORY = "out of memory"
TOO_LARGE = "too large for this device"


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    nominal_ran: bool = False
    sizes: dict[str, set[int]] = field(default_factory=dict)
    covered: dict[str, set[str]] = field(default_factory=dict)
    """The `dtypes`, `layouts`, `values`, `weights`, `gradients` and `probes` of judged cases."""
    reasons: Counter[str] = field(default_factory=Counter)
    """Why cases were skipped."""
    not_run: dict[str, str] = field(default_factory=dict)
    """Probes that did not run, and why."""

    def add(self, other: Tally) -> None:
        self.counts.update(other.counts)
        self.reasons.update(other.reasons)
        for name, sizes in other.sizes.items():
            self.sizes.setdefault(name, set()).update(sizes)
        for group, names in other.covered.items():
            self.covered.setdefault(group, set()).update(names)
        ran = self.covered.get("probes", set())
        known = {name: why for name, why in self.not_run.items() if why != NEVER_JUDGED}
        reasons = self.not_run | other.not_run | known
        self.not_run = {name: why for name, why in reasons.items() if name not in ran}
        self.nominal_ran |= other.nominal_ran
