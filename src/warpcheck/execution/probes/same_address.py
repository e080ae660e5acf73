"""New values in the tensors of the first call. Finds caches that are keyed by address."""

from warpcheck.execution.probes.base import Bench, Probe, other_values
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs


def _run(bench: Bench) -> list[Outputs]:
    model, placed = bench.model(bench.call), bench.place(bench.earlier)
    bench.run(model, placed, bench.earlier)
    bench.refill(placed, dict(bench.call.arguments))
    return [bench.run(model, placed, bench.call)]


PROBE = Probe(
    name="same-address",
    trigger=Trigger.STATE,
    when="when the last call's tensors hold new values",
    control="it is the first call",
    run=_run,
    earlier=other_values,
)
