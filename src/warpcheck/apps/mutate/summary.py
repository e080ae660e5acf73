"""What came of a file's mutants, as text and as JSON."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from warpcheck.apps.mutate.processes import Original
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.json import to_json
from warpcheck.model.mutants import Fate, Tried
from warpcheck.model.settings import Settings
from warpcheck.model.vocabulary import Verdict
from warpcheck.report.findings import shorter_paths

_MISSED = (Fate.SURVIVED, Fate.WARNED)


@dataclass
class Summary:
    settings: Settings
    originals: dict[str, Original] = field(default_factory=dict)
    tried: list[Tried] = field(default_factory=list)
    problems: dict[str, None] = field(default_factory=dict)

    def add(self, message: object) -> None:
        if isinstance(message, Original):
            self.originals[message.target] = message
        elif isinstance(message, Tried):
            self.tried.append(message)
            self.tried.sort(key=lambda each: (each.target, each.mutant.file, each.mutant.edit.start))
        elif isinstance(message, WarpcheckError):
            self.problems[str(message)] = None

    @property
    def counts(self) -> Counter[Fate]:
        return Counter(each.fate for each in self.tried)

    @property
    def verdict(self) -> Verdict:
        if any(self.counts[fate] for fate in _MISSED):
            return Verdict.FAIL
        return Verdict.PASS if self.counts[Fate.CAUGHT] and not self.problems else Verdict.UNCHECKED

    def text(self) -> str:
        lines = [line for each in self.tried if each.fate in _MISSED for line in _survivor(each)]
        for name, original in self.originals.items():
            counts = Counter(each.fate for each in self.tried if each.target == name)
            built = counts.total() - counts[Fate.UNBUILT]
            lines.append(
                f"{name}: {counts[Fate.CAUGHT]} of {built} mutants caught, by a gate of "
                f"{original.cases:,} cases ({self.settings.device_label}, seed {self.settings.seed})"
            )
            if counts[Fate.UNBUILT]:
                lines.append(f"  {counts[Fate.UNBUILT]} more did not build")
            if original.mutants > counts.total():
                lines.append(f"  {original.mutants - counts.total()} more were not tried")
            if original.findings:
                lines.append("  the original has findings of its own; they catch no mutant")
        if self.verdict is Verdict.FAIL:
            lines.append("A survivor is a gap in the gate, unless the change leaves every result the same.")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "device": self.settings.device,
            "seed": self.settings.seed,
            "verdict": self.verdict,
            "counts": {fate: self.counts[fate] for fate in Fate},
            "targets": to_json(list(self.originals.values())),
            "mutants": list(map(tried_json, self.tried)),
            "problems": list(self.problems),
        }


def tried_json(tried: Tried) -> dict[str, Any]:
    data = to_json(tried) | {"seconds": round(tried.seconds, 3)}
    del data["mutant"]["edit"]
    return data.pop("mutant") | data


def _survivor(tried: Tried) -> list[str]:
    mutant = tried.mutant
    lines = [
        f"SURVIVED {shorter_paths(mutant.file)}:{mutant.line}  {mutant.change} · {mutant.id}",
        f"  - {mutant.before}",
        f"  + {mutant.after}",
        *([f"  only a warning: {tried.message}"] if tried.fate is Fate.WARNED else []),
    ]
    return [*lines, ""]
