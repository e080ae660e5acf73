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
) -> Severity:
    is_excused = Trigger.STREAM in triggers and not subject.promises_streams
    is_in_reach = reach.distance <= settings.fail_on.distance
    return Severity.FAIL if is_in_reach and not (mild or is_excused or accepted) else Severity.WARN
