"""The cases that every run has: those that the others start from, and the nominal size."""

from warpcheck.engine.phases.base import Phase, Proposal, Series, When
from warpcheck.engine.plan import Plan
from warpcheck.model.settings import Settings


def comes_late(settings: Settings) -> bool:
    """On a GPU it takes as long as hundreds of small cases. A lone run with no limit puts those first."""
    return (
        settings.device == "cuda" and settings.parts == 1 and not (settings.is_limited or settings.until_red)
    )


def _series(plan: Plan) -> Series:
    yield from map(Proposal, (plan.baseline, plan.training, *plan.grown))
    if not comes_late(plan.log.settings):
        yield Proposal(plan.log.nominal, plan.log.large)


PHASE = Phase(name="nominal", cases=lambda log: [_series(Plan(log))], when=When.FIRST)
