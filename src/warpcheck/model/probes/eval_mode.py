"""A module is evaluated, trained for a step, and evaluated again. Finds ignored and stale statistics."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import MAIN, Build, Forward, Judge, Place, SetMode, Step, call
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _steps(case: Case, _: Rules) -> list[Step]:
    evaluate: list[Step] = [
        SetMode(evaluating=True),
        Place(MAIN, case),
        Forward(MAIN, no_grad=True),
        Judge(MAIN),
    ]
    return [
        Build(case),
        *evaluate,
        SetMode(evaluating=False),
        *call("earlier", other_values(case)),
        Judge("earlier"),
        *evaluate,
    ]


PROBE = Probe(
    name="eval-mode",
    trigger=Trigger.STATE,
    when="in evaluation mode",
    control="the module stays as it was built",
    steps=_steps,
    needs="module",
)
