"""Two backward passes through one graph. Finds a backward pass that overwrites what the forward saved."""

from warpcheck.execution.probes.base import Bench, Probe
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs


def _run(bench: Bench) -> list[Outputs]:
    return [bench.run(bench.model(bench.call), bench.place(bench.call), bench.call, backward_passes=2)]


PROBE = Probe(
    name="second-backward",
    trigger=Trigger.STATE,
    when="on a second backward pass",
    control="it is the first backward pass",
    run=_run,
    needs="gradients",
    may_refuse=True,
)
