"""One long axis, with the values and options whose errors need length to show."""

from warpcheck.engine.phases import pairings
from warpcheck.engine.phases.base import Phase, Series, ask
from warpcheck.engine.plan import Plan, different
from warpcheck.execution.log import Log
from warpcheck.inputs.sizes import ceiling
from warpcheck.model.case import UPSTREAM

_LONG_SIZES = (4097, 2049, 513, 129)
_VERY_LONG = 16_385
# Carries that never fade, sums that cancel, ragged chunks.
_LASTING_FAMILIES = ("near-1", "nearer-1", "near-top", "near-0", "large-mean", "uneven", "empty")


def _cases(log: Log) -> list[Series]:
    plan = Plan(log)
    return [*(_long(plan, name) for name in plan.free), _very_long(plan)]


def _long(plan: Plan, name: str) -> Series:
    size = plan.rules.dims[name]
    most = size.max if size.min <= 1 and not size.among else None
    lengths = (min(length, most or length) for length in _LONG_SIZES if length <= ceiling(size))
    changes = [
        (factor, value)
        for factor, values in plan.menu.items()
        for value in values
        if (factor.group == "values" and factor.name != UPSTREAM and value in _LASTING_FAMILIES)
        or (factor.group == "dtype" and value != "float64")
    ]
    for base in filter(plan.rules.admits, (plan.training.resized(**{name: length}) for length in lengths)):
        if (yield from ask(plan.log, base)).passed:
            yield from (plan.fresh(base.set(*change)) for change in (*changes, *pairings.options(plan.menu)))
            # Terms of one sign average their rounding away, so coarse products show only with both signs.
            shorter = base.resized(**{name: base.dims[name] // 4 + 1})
            yield from (plan.fresh(plan.throughout(each, "signed")) for each in (base, shorter))
            return


def _very_long(plan: Plan) -> Series:
    """Kernels split an axis among blocks only here, and at the launch limit the others are 1."""
    for name in plan.free:
        size = plan.rules.dims[name]
        # An unpromised size of a Triton kernel may be its block's, and take minutes to compile.
        is_open = size.max is None and len(size.among or ()) <= 1 and not plan.log.traits.uses_triton
        if size.promises(_VERY_LONG) or is_open:
            case = plan.baseline.resized(**{name: _VERY_LONG})
            # Thousands of close values overflow what a selection keeps of its candidates.
            yield from map(plan.fresh, different(case, plan.throughout(case, "close")))


PHASE = Phase(name="long", cases=_cases)
