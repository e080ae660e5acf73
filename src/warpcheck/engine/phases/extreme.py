"""Empty tensors, and values such as NaN, Inf and subnormals."""

from warpcheck.engine.phases.base import Phase, Series
from warpcheck.engine.plan import Plan
from warpcheck.inputs.reach import other_families, tensor_sizes
from warpcheck.model.case import Factor


def _empty(plan: Plan) -> Series:
    for name in plan.rules.dims:
        case = plan.training.resized(**{name: 0})
        if plan.rules.admits(case) and 0 in tensor_sizes(plan.rules, case):
            yield plan.fresh(case)


def _odd_values(plan: Plan) -> Series:
    for name in plan.rules.tensors:
        for family in other_families(plan.rules, name, extreme=True):
            yield plan.fresh(plan.baseline.set(Factor("values", name), family))


PHASE = Phase(name="extreme", cases=lambda log: [_empty(Plan(log)), _odd_values(Plan(log))])
