"""Counts cases into a tally, and works out which probes can run."""

from collections.abc import Iterable

from warpcheck.execution.devices.sanitizer import find_sanitizer
from warpcheck.execution.probes.registry import CALL_PROBES
from warpcheck.inputs.families import USUAL
from warpcheck.inputs.reach import tensor_sizes
from warpcheck.inputs.sizes import LAUNCH_LIMIT
from warpcheck.inputs.tensors import layout_of
from warpcheck.model.case import UPSTREAM, WEIGHTS, Case
from warpcheck.model.outcome import Outcome, Status
from warpcheck.model.settings import Settings
from warpcheck.model.space import Rules
from warpcheck.model.tally import NEVER_JUDGED, OUT_OF_MEMORY, Tally
from warpcheck.model.target import Target

_MOST_REASONS = 12
_REASONS = {
    Status.REJECTED: "the reference does not accept the case",
    Status.UNAFFORDABLE: "too large for this device",
}


def count(tally: Tally, rules: Rules, case: Case, outcome: Outcome) -> None:
    if not outcome.judged:
        tally.counts["refused" if outcome.status is Status.REFUSED else "skipped"] += 1
        if case.probe is not None:
            tally.not_run.setdefault(case.probe, outcome.reason)
        if outcome.status is not Status.REFUSED:
            reason = _REASONS.get(outcome.status, outcome.reason)
            if outcome.status is Status.UNAFFORDABLE and OUT_OF_MEMORY in outcome.reason:
                reason = OUT_OF_MEMORY
            is_listed = reason in (*tally.reasons, OUT_OF_MEMORY) or len(tally.reasons) < _MOST_REASONS
            tally.reasons[reason if is_listed else "other reasons"] += 1
        return
    tally.counts["judged"] += 1
    tally.counts["fell_back"] += (
        outcome.launches == 0 and outcome.passed and 0 not in tensor_sizes(rules, case)
    )
    tally.nominal_ran |= case.dims == rules.nominal
    for name, size in case.dims.items():
        tally.sizes.setdefault(name, set()).add(size)
    tensors = [*rules.tensors, *([UPSTREAM] if case.grads else [])]
    is_large = any(
        size >= LAUNCH_LIMIT and size != rules.dims[name].nominal for name, size in case.dims.items()
    )
    probes = {case.probe, "autotune" * bool(case.config), "large" * is_large}
    probes.add("other-dtypes" * (case.dtype not in rules.dtypes))
    covered: dict[str, Iterable[str | None]] = {
        "dtypes": {case.dtype},
        "layouts": {layout_of(rules, case, name) for name in tensors},
        "values": {case.values.get(name, USUAL) for name in tensors},
        "weights": {case.weights},
        "gradients": {"weights" if name == WEIGHTS else name for name in case.grads},
        "probes": probes | {"launch-count" * (outcome.launches is not None)},
    }
    for group, names in covered.items():
        tally.covered.setdefault(group, set()).update(filter(None, names))


def note_probes_not_run(tally: Tally, offered: Iterable[str], excused: dict[str, str]) -> None:
    ran = tally.covered.get("probes", set())
    ran.difference_update(excused)
    unreached = (probe for probe in (*offered, "sanitizer", "large") if probe not in ran)
    tally.not_run = dict.fromkeys(unreached, NEVER_JUDGED) | tally.not_run | excused


def excused_probes(target: Target, settings: Settings) -> dict[str, str]:
    """The probes that cannot or must not run, each with its reason."""
    elsewhere = {"cuda": "it needs a GPU", "emulator": "it needs the emulator"}
    excused = {
        name: elsewhere[probe.only_on]
        for name, probe in CALL_PROBES.items()
        if probe.only_on is not None and probe.only_on != settings.device
    }
    if settings.device == "cuda" and find_sanitizer() is None:
        excused["sanitizer"] = "compute-sanitizer is not installed"
    excused |= dict.fromkeys(settings.skip_probes, "it was skipped on request")
    return excused | {name: f"waived: {reason}" for name, reason in target.waive.items()}
