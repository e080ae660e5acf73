"""Two small cases under compute-sanitizer."""

from dataclasses import replace

from warpcheck.engine.phases.base import Phase, Proposal, Series, Skipped, When
from warpcheck.engine.plan import Plan, different
from warpcheck.execution.log import Log


def _cases(log: Log) -> list[Series] | Skipped:
    if "sanitizer" in log.excused:
        return Skipped(log.excused["sanitizer"])
    plan = Plan(log)
    return [(Proposal(replace(base, probe="sanitizer")) for base in different(plan.training, plan.roomy))]


PHASE = Phase(name="sanitizer", cases=_cases, when=When.LAST, sanitized_cases=2)
