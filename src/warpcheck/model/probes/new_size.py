"""A call at another size comes first. Finds plans and workspaces that outlive the size they were for."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import MAIN, Build, Judge, Step, call
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _other_size(case: Case, rules: Rules) -> Case:
    """The seed picks the size, and whether it was larger or smaller before."""
    earlier = other_values(case)
    changes = [
        {name: changed} for name, size in case.dims.items() for changed in (2 * size, size // 2 or 2 * size)
    ]
    start = case.seed % (len(changes) or 1)
    resized = (earlier.resized(**change) for change in changes[start:] + changes[:start])
    return next(filter(rules.admits, resized), earlier)


def _steps(case: Case, rules: Rules) -> list[Step]:
    earlier = case.earlier or _other_size(case, rules)
    return [Build(case), *call("earlier", earlier), *call(MAIN, case), Judge(MAIN)]


PROBE = Probe(
    name="new-size",
    trigger=Trigger.STATE,
    when="after a different call",
    control="it is the first call",
    steps=_steps,
    forms=lambda case, _: 2 * len(case.dims),
    needs="sizes",
)
