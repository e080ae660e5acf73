"""Each layout, value family, dtype, option and probe by itself, and some pairs of them."""

from dataclasses import replace

from warpcheck.engine.phases import pairings
from warpcheck.engine.phases.base import Phase, Proposal, Series
from warpcheck.engine.plan import Plan, different
from warpcheck.execution.log import Log
from warpcheck.inputs.sizes import towards
from warpcheck.model.case import UPSTREAM, Case, Factor
from warpcheck.model.probes.registry import CALL_PROBES
from warpcheck.model.trial import Status

_LARGE_TILE = 128


def _cases(log: Log) -> list[Series]:
    plan = Plan(log)
    # An option selects other code, and a short run may end before every tensor has had its turn.
    factors = sorted(plan.menu, key=lambda factor: factor.group != "choices")
    return [
        *(_one_factor(plan, factor) for factor in factors if factor.group != "probe"),
        *(_probe(plan, name) for name in plan.menu.get(Factor("probe"), ())),
        _two_factors(plan),
        _alike(plan),
        _large_tiles(plan),
    ]


def _one_factor(plan: Plan, factor: Factor) -> Series:
    bases = {"layouts": [plan.training, plan.aligned], "values": [plan.roomy]}
    for base in different(*bases.get(factor.group, [plan.training, plan.aligned, plan.roomy])):
        for value in plan.menu[factor]:
            case = base.set(factor, value)
            if value == "odd-unit-strides" and factor.name != UPSTREAM:
                case = _with_unit_axis(plan, case, factor.name)
            yield plan.fresh(case)


def _with_unit_axis(plan: Plan, case: Case, tensor: str) -> Case:
    usable = [axis for axis in plan.rules.tensors[tensor].shape if axis in plan.free]
    return case.resized(**{usable[0 if case.dims == plan.baseline.dims else -1]: 1}) if usable else case


def _probe(plan: Plan, name: str) -> Series:
    for base in different(plan.training, plan.roomy, plan.aligned):
        case, forms = plan.fresh(replace(base, probe=name)).case, CALL_PROBES[name].forms(base, plan.rules)
        for form in range(forms if base == plan.training or forms <= 2 else 1):
            yield Proposal(replace(case, seed=case.seed - case.seed % forms + form))


def _two_factors(plan: Plan) -> Series:
    for first, second in (
        *pairings.option_pairs(plan.menu),
        *pairings.rank_pairs(plan.rules, plan.menu),
        *pairings.short_dtype_pairs(plan.rules, plan.menu),
    ):
        base = plan.aligned if second[0].group == "layouts" else plan.roomy
        yield plan.fresh(base.set(*first).set(*second))


def _alike(plan: Plan) -> Series:
    """Two tensors hold equal values only if both are drawn from the same few."""
    for family in ("ties", "sparse", "zeros"):
        if len((case := plan.throughout(plan.roomy, family)).values) > 1:
            yield plan.fresh(case)


def _large_tiles(plan: Plan) -> Series:
    """Several long axes at once: kernels switch to their large tiles only then."""
    nominal, half = plan.rules.nominal, _LARGE_TILE // 2 + 1
    names = sorted((name for name in plan.free if nominal[name] >= half), key=nominal.__getitem__)[-3:]
    choices = ((_LARGE_TILE + 1, None), (half, None), (half, plan.log.large))
    for size, budget in choices if len(names) > 1 else ():
        dims = towards(plan.rules, plan.baseline.dims, dict.fromkeys(names, size))
        yield (proposal := plan.fresh(replace(plan.training, dims=dims), budget))
        status = plan.status(proposal.case, budget)
        if status is Status.PASSED and "race" in plan.menu.get(Factor("probe"), ()):
            yield Proposal(replace(proposal.case, probe="race"), budget)
        if status is not Status.UNAFFORDABLE:
            return


PHASE = Phase(name="factors", cases=_cases)
