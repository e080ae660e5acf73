"""A second call with new tensors. Finds cached results, and calls that share one buffer."""

from torch import allclose  # Bound now, since a kernel's file may replace `torch.allclose`.

from warpcheck.execution.probes.base import Bench, Probe, Seen, other_values
from warpcheck.model.outcome import Symptom
from warpcheck.model.vocabulary import Kind, Trigger
from warpcheck.oracle.outputs import Outputs


def _run(bench: Bench) -> list[Outputs]:
    model = bench.model(bench.call)
    first = bench.run(model, bench.place(bench.earlier), bench.earlier)
    kept = bench.returned()

    def look_again() -> None:
        for label, output in kept.items():
            if not allclose(output, first[label], rtol=0, atol=0, equal_nan=True):
                raise Seen(Symptom(Kind.MISMATCH, f"the second call overwrote {label} of the first"))

    def call_in_between() -> None:
        """As a layer that is used twice does. What the backward pass needs must outlast it."""
        look_again()
        bench.forward(model, bench.place(bench.earlier))

    try:
        second = bench.run(model, bench.place(bench.call), bench.call, before_backward=call_in_between)
    except RuntimeError as error:
        # Autograd's own refusal, which plain PyTorch gets too where a call refreshes a buffer.
        if "modified by an inplace operation" not in str(error):
            raise
        second = bench.run(model, bench.place(bench.call), bench.call)
    look_again()
    return [second]


PROBE = Probe(
    name="second-call",
    trigger=Trigger.STATE,
    when="on a second call",
    control="it is the first call",
    run=_run,
    earlier=other_values,
)
