"""What a search covered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

NEVER_JUDGED = "no case of it was judged"
OUT_OF_MEMORY = "out of memory"


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    """Cases that were `judged`, `refused` or `skipped`; and of the judged, `fell_back` and `replayed`."""
    sizes: dict[str, set[int]] = field(default_factory=dict)
    covered: dict[str, set[str]] = field(default_factory=dict)
    """The `dtypes`, `layouts`, `values`, `weights`, `gradients` and `probes` of judged cases."""
    reasons: Counter[str] = field(default_factory=Counter)
    """Why cases were skipped."""
    not_run: dict[str, str] = field(default_factory=dict)
    """Probes that did not run, and why."""
    nominal_ran: bool = False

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

    def to_json(self) -> dict[str, Any]:
        counted = ("judged", "refused", "skipped", "fell_back", "replayed")
        return {
            "cases": {name: self.counts[name] for name in counted},
            "nominal_ran": self.nominal_ran,
            "sizes": {name: sorted(sizes) for name, sizes in self.sizes.items()},
            "covered": {group: sorted(names) for group, names in self.covered.items()},
            "skipped_because": dict(self.reasons),
            "probes_not_run": dict(self.not_run),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Tally:
        return cls(
            Counter(data["cases"]),
            {name: set(sizes) for name, sizes in data["sizes"].items()},
            {group: set(names) for group, names in data["covered"].items()},
            Counter(data["skipped_because"]),
            dict(data["probes_not_run"]),
            data["nominal_ran"],
        )
