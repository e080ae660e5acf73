"""The inputs are filled behind slow work on a side stream, so a launch on another stream reads them early."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import (
    MAIN,
    Backward,
    Build,
    Forward,
    Judge,
    Place,
    Refill,
    Step,
    SwitchStream,
    call,
)
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _steps(case: Case, _: Rules) -> list[Step]:
    return [
        # A first launch loads code, which waits for the whole device and would hide the fault.
        Build(case),
        *call("warm_up", case),
        Build(case),
        Place(MAIN, other_values(case)),
        Place("later", case),
        SwitchStream(),
        Refill(MAIN, "later"),
        Forward(MAIN),
        Backward(MAIN),
        Judge(MAIN),
    ]


PROBE = Probe(
    name="side-stream",
    trigger=Trigger.STREAM,
    when="on a side stream",
    control="it runs on the default stream",
    steps=_steps,
)
