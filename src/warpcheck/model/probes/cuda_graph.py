"""The call is captured in a CUDA graph with some values and replayed with others."""

from warpcheck.model.case import Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import MAIN, Build, Capture, Forward, Judge, Place, Refill, Replay, Step, call
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def _steps(case: Case, _: Rules) -> list[Step]:
    earlier = other_values(case)
    return [
        Build(case),
        Place(MAIN, earlier),
        # Only the forward pass is captured, so this call is the one that checks the gradients.
        *call("direct", case),
        Judge("direct"),
        # With no gradients it may have other code to compile. And nothing that it keeps may suit the replay.
        Place("warm_up", earlier),
        Forward("warm_up", no_grad=True),
        Capture(MAIN),
        Place("later", case),
        Refill(MAIN, "later"),
        Replay(MAIN),
        Judge(MAIN),
    ]


PROBE = Probe(
    name="cuda-graph",
    trigger=Trigger.STREAM,
    when="when replayed from a CUDA graph",
    control="it is called directly",
    steps=_steps,
    only_on="cuda",
    counterpart="side-stream",
    # A failed capture leaves torch's own state in doubt.
    worker="throwaway",
    may_refuse=True,
    is_slow=True,
)
