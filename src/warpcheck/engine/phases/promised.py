"""More of what the kernel is for, at full size."""

from dataclasses import replace

from warpcheck.engine.phases.base import Phase, Proposal, Series, When, ask
from warpcheck.engine.phases.nominal import comes_late
from warpcheck.engine.plan import Plan
from warpcheck.inputs.reach import elements
from warpcheck.inputs.sizes import nearest_promised, towards


def _series(plan: Plan) -> Series:
    log, rules, nominal = plan.log, plan.rules, plan.log.nominal
    if comes_late(log.settings):
        yield Proposal(nominal, log.large)
    trial = yield from ask(log, nominal, log.large)
    # Each sample takes seconds, and shows far less than a whole case.
    if (
        not trial.passed
        or trial.sample
        or (elements(rules, nominal) > log.large.inputs and log.large.may_sample)
    ):
        return
    lower = {name: nearest_promised(size, max(size.nominal - 3, 1)) for name, size in rules.dims.items()}
    jittered = replace(nominal, dims=towards(rules, nominal.dims, lower), grads=plan.training.grads)
    others = [replace(nominal, dtype=dtype) for dtype in rules.dtypes[1:]]
    # Terms of one sign average their rounding away.
    if any(part.values.kind == "uniform" and part.values.numbers[0] >= 0 for part in rules.tensors.values()):
        others.append(plan.throughout(nominal, "signed"))
    yield from (plan.fresh(case, log.large) for case in (jittered, *others) if case != nominal)


PHASE = Phase(name="promised", cases=lambda log: [_series(Plan(log))], when=When.LAST)
