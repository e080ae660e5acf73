"""The cases that every run has: those that the others start from, and the nominal size."""

from warpcheck.engine.phases.base import Phase, Proposal, Series, When
from warpcheck.engine.plan import Plan


def _series(plan: Plan) -> Series:
    yield from map(Proposal, (plan.baseline, plan.training, *plan.grown))
    yield Proposal(plan.log.nominal, plan.log.large)


PHASE = Phase(name="nominal", cases=lambda log: [_series(Plan(log))], when=When.FIRST)
