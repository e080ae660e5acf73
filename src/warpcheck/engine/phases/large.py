"""An axis at the limit of a launch's grid, and a tensor of more than 2^31 elements."""

from collections.abc import Generator
from dataclasses import replace

from warpcheck.engine.phases.base import Phase, Proposal, Series, Skipped, When, ask
from warpcheck.engine.plan import Plan
from warpcheck.execution.log import Log
from warpcheck.inputs.reach import tensor_sizes
from warpcheck.inputs.sizes import LARGEST_OFFSET, LAUNCH_LIMIT, towards
from warpcheck.model.budget import ONE_LONG_AXIS
from warpcheck.model.case import Case
from warpcheck.model.trial import Status

_HUGE_SECONDS = 10
_PILOT_SHARE = 128
_SETUP_SECONDS = 3


def _cases(log: Log) -> list[Series] | Skipped:
    if "large" in log.excused:
        return Skipped(log.excused["large"])
    plan = Plan(log)
    return [*(_launch_limit(plan, name) for name in plan.free), _huge(plan)]


def _launch_limit(plan: Plan, name: str) -> Series:
    log, size = plan.log, plan.rules.dims[name]
    # A size with a stated limit is often a block's size in Triton, and may take hours to compile.
    if log.traits.uses_triton and (size.max or size.among) and not size.promises(LAUNCH_LIMIT):
        return
    # Only an axis whose cost is linear is worth taking this far.
    budget = log.ordinary.at_least(ONE_LONG_AXIS)
    budget = replace(budget, seconds=log.large.seconds, may_replicate=log.large.may_replicate)
    tiny = yield from _tiny(plan)
    # The backward pass has grids of its own.
    backward = [(LAUNCH_LIMIT + 1, plan.training.grads)] if plan.training.grads else []
    for value, grads in [(LAUNCH_LIMIT + 1, ()), (LAUNCH_LIMIT, ()), *backward]:
        dims = towards(plan.rules, tiny.dims, {name: value})
        yield (proposal := plan.fresh(replace(tiny, dims=dims, grads=grads), budget))
        trial = log.latest(proposal.case, budget)
        # A reference that loops over this axis takes seconds, and autograd can take minutes.
        if not (trial and trial.passed and trial.cost and trial.cost.reference.operations < LAUNCH_LIMIT):
            return


def _tiny(plan: Plan) -> Generator[Proposal, None, Case]:
    case = plan.baseline
    for name in plan.free:
        for value in (1, 2):
            if value < case.dims[name] and plan.rules.admits(smaller := case.resized(**{name: value})):
                trial = yield from ask(plan.log, smaller)
                case = smaller if trial.passed and trial.launches != 0 else case
    return case


def _huge(plan: Plan) -> Series:
    log, rules = plan.log, plan.rules
    # The more that one slice holds, the fewer blocks a kernel needs, and the sooner it ends.
    base = replace(plan.aligned, grads=(), dtype=min(rules.dtypes, key=lambda name: "16" not in name))
    only_replicated = replace(log.large, inputs=log.ordinary.inputs)
    for name in base.dims if log.large.may_replicate else ():
        per_slice = max(tensor_sizes(rules, base.resized(**{name: 2**20})), default=0) >> 20
        size = LARGEST_OFFSET // max(per_slice, 1) + 64
        # A small share of the huge case tells how long that would take.
        huge, pilot = base.resized(**{name: size}), base.resized(**{name: size // _PILOT_SHARE + 1})
        if not (per_slice and rules.admits(pilot)):
            continue
        trial = yield from ask(log, pilot, only_replicated)
        # The first run also pays for plans and memory.
        if trial.passed and _HUGE_SECONDS / _PILOT_SHARE < trial.seconds < _SETUP_SECONDS:
            trial = yield from ask(log, pilot, only_replicated, again=True)
        if trial.passed and trial.seconds * _PILOT_SHARE > _HUGE_SECONDS:
            log.note("more than 2^31 elements were not tried: that would take too long")
        elif trial.passed:
            yield plan.fresh(huge, log.large)
        if trial.status is not Status.UNAFFORDABLE or trial.cost is not None:
            return


PHASE = Phase(name="large", cases=_cases, when=When.LAST)
