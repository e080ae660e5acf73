"""The inputs are filled behind slow work on a side stream, so a launch on another stream reads them early."""

from contextlib import ExitStack

from warpcheck.execution.probes.base import Bench, Probe, call_once, other_values
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs


def _run(bench: Bench) -> list[Outputs]:
    # A first launch loads code, which waits for the whole device and would hide the fault.
    call_once(bench)
    model, placed, staged = bench.model(bench.call), bench.place(bench.earlier), bench.place(bench.call)
    with ExitStack() as stack:

        def hold_up() -> None:
            stack.enter_context(bench.busy_side_stream())

        hold_up()
        bench.refill(placed, staged)
        # Copying the upstream gradients to the device waits for the slow work, so more has to follow.
        return [bench.run(model, placed, bench.call, before_backward=hold_up)]


PROBE = Probe(
    name="side-stream",
    trigger=Trigger.STREAM,
    when="on a side stream",
    control="it runs on the default stream",
    run=_run,
    earlier=other_values,
)
