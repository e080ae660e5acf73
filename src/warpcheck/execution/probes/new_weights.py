"""The weights change between two calls, as an optimizer or a checkpoint changes them. Finds stale copies."""

from dataclasses import replace
from functools import partial

from warpcheck.execution.probes.base import Bench, Probe, other_values
from warpcheck.inputs.weights import INITIAL
from warpcheck.model.case import Case
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs


def _other_weights(case: Case) -> Case:
    return replace(other_values(case), weights="random" if case.weights == INITIAL else INITIAL)


def _run(bench: Bench, *, in_place: bool) -> list[Outputs]:
    model = bench.model(bench.earlier)
    bench.run(model, bench.place(bench.earlier), bench.earlier)
    bench.set_weights(model, bench.call, in_place=in_place)
    return [bench.run(model, bench.place(bench.call), bench.call)]


LOADED = Probe(
    name="load-state-dict",
    trigger=Trigger.STATE,
    when="after load_state_dict brings new weights",
    control="it had these weights from the start",
    run=partial(_run, in_place=False),
    earlier=_other_weights,
    needs="weights",
)
IN_PLACE = replace(
    LOADED,
    name="weights-in-place",
    when="after its weights change in place",
    run=partial(_run, in_place=True),
)
