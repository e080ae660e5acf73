"""Two backward passes through one graph. Finds a backward pass that overwrites what the forward saved."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe
from warpcheck.model.program import MAIN, Backward, Build, Forward, Judge, Place, Step
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _steps(case: Case, _: Rules) -> list[Step]:
    forward: list[Step] = [Build(case), Place(MAIN, case), Forward(MAIN)]
    return [*forward, Backward(MAIN, keep_graph=True), Backward(MAIN), Judge(MAIN)]


PROBE = Probe(
    name="second-backward",
    trigger=Trigger.STATE,
    when="on a second backward pass",
    control="it is the first backward pass",
    steps=_steps,
    needs="gradients",
    may_refuse=True,
)
