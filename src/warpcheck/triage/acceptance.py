"""Whether an accepted failure covers a finding. It must cover nothing but that very fault."""

from pathlib import Path

from warpcheck.execution.probes.registry import probe_of
from warpcheck.execution.runner import Runner
from warpcheck.inputs.reach import misfit
from warpcheck.model.address import Address
from warpcheck.model.finding import Finding
from warpcheck.model.outcome import Status
from warpcheck.model.vocabulary import Kind
from warpcheck.store import failures
from warpcheck.store.addresses import is_same_code


def reason_for(finding: Finding, runner: Runner, address: Address, reports: Path) -> str | None:
    for saved in failures.with_id(reports, finding.target, finding.id):
        old = saved.finding
        is_like = old.reach.distance <= finding.reach.distance and old.has_symptom_of(finding)
        # The accepted case is the smallest that failed, so a failure below it is a new one.
        sizes = old.conditions & old.case.dims.keys() & finding.case.dims.keys()
        is_like &= all(finding.case.dims[name] >= old.case.dims[name] for name in sizes)
        if old.accepted and is_like and is_same_code(saved.address, address) and not _is_fixed(old, runner):
            return old.accepted
    return None


def _is_fixed(old: Finding, runner: Runner) -> bool:
    """Once its own case passes, another failure with the same triggers is a new fault."""
    is_steady = old.recurs[0] == old.recurs[1] and old.kind is not Kind.NO_KERNEL
    can_run = probe_of(old.case).only_on in (None, runner.device) and misfit(runner.rules, old.case) is None
    # A refusal only fails at a promised size, which the shrunk case may have left.
    cases = filter(None, (old.case, old.nearest_case))
    return (
        is_steady
        and can_run
        and all(runner.run(case, runner.large).status in (Status.PASSED, Status.REFUSED) for case in cases)
    )
