"""A second call with new tensors. Finds cached results, and calls that share one buffer."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import MAIN, Backward, Build, Forward, Judge, Place, Step, Unchanged, call
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _steps(case: Case, _: Rules) -> list[Step]:
    earlier = other_values(case)
    steps = [Build(case), *call("earlier", earlier), Place(MAIN, case), Forward(MAIN), Unchanged("earlier")]
    if case.grads:
        # As in a layer that is used twice, what the backward pass needs must outlast another call.
        steps += [Place("between", earlier), Forward("between"), Backward(MAIN), Unchanged("earlier")]
    return [*steps, Judge(MAIN)]


PROBE = Probe(
    name="second-call",
    trigger=Trigger.STATE,
    when="on a second call",
    control="it is the first call",
    steps=_steps,
)
