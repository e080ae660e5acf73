"""New values in the tensors of the first call. Finds caches that are keyed by address."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import MAIN, Backward, Build, Forward, Judge, Place, Refill, Step, call
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _steps(case: Case, _: Rules) -> list[Step]:
    first = [Build(case), *call(MAIN, other_values(case))]
    return [*first, Place("later", case), Refill(MAIN, "later"), Forward(MAIN), Backward(MAIN), Judge(MAIN)]


PROBE = Probe(
    name="same-address",
    trigger=Trigger.STATE,
    when="when the last call's tensors hold new values",
    control="it is the first call",
    steps=_steps,
)
