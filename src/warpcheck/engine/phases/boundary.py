"""Each size in turn goes to 1, to both sides of every tile, and to its own limits."""

from warpcheck.engine.phases.base import Phase, Series, Skipped
from warpcheck.engine.plan import Plan
from warpcheck.execution.log import Log
from warpcheck.inputs.sizes import EDGES, LARGEST_OFFSET, sizes_to_try
from warpcheck.model.trial import Status

# Each new size of a Triton kernel may compile it again.
_SIZES_WHEN_COMPILING = 14
_TURNS_TOGETHER = 4


def _cases(log: Log) -> list[Series] | Skipped:
    plan = Plan(log)
    varied = [name for name, size in log.rules.dims.items() if not size.fixed]
    return [_sizes(plan, name) for name in varied] or Skipped("no size can be varied")


def _sizes(plan: Plan, name: str) -> Series:
    too_large, most = LARGEST_OFFSET, _SIZES_WHEN_COMPILING if plan.log.traits.uses_triton else None
    for turn, wanted in enumerate(sizes_to_try(plan.rules.dims[name])[:most]):
        case = plan.with_size(plan.baseline if turn % 4 == 3 else plan.training, name, wanted)
        value = case.dims[name]
        if value < too_large and value != plan.baseline.dims[name]:
            yield (proposal := plan.fresh(case, plan.log.large if value > EDGES[-1] else None))
            if (status := plan.status(proposal.case, proposal.budget)) is Status.UNAFFORDABLE:
                too_large = value
            elif status is Status.REJECTED and turn < _TURNS_TOGETHER:
                # The reference may need another size to be at least as large, as keys are for queries.
                others = [other for other in plan.free if case.dims[other] < value]
                yield from (plan.fresh(case.resized(**{other: value})) for other in others)


PHASE = Phase(name="boundary", cases=_cases)
