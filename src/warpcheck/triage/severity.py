"""Decides whether a finding fails the gate or only warns. Nothing else does."""

from warpcheck.formats.base import Subject
from warpcheck.model.settings import Settings
from warpcheck.model.vocabulary import Reach, Severity, Trigger


def severity_of(
    subject: Subject,
    settings: Settings,
    reach: Reach,
    triggers: tuple[Trigger, ...] = (),
    *,
    mild: bool = False,
    accepted: bool = False,
    has_baseline: bool = True,
) -> Severity:
    is_excused = Trigger.STREAM in triggers and not subject.promises_streams
    # With no passing case, a failure at other sizes than those promised says too little.
    furthest = settings.fail_on if has_baseline else Reach.DECLARED
    is_in_reach = reach.distance <= furthest.distance
    return Severity.FAIL if is_in_reach and not (mild or is_excused or accepted) else Severity.WARN
