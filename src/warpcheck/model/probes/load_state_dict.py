"""The weights change between two calls, as a checkpoint changes them. Finds stale copies."""

from dataclasses import replace
from functools import partial

from warpcheck.model.case import INITIAL, Case
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import (
    MAIN,
    Build,
    Judge,
    SetWeights,
    Step,
    call,
)
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger


def new_weights(case: Case, _: Rules, *, in_place: bool) -> list[Step]:
    other = "random" if case.weights == INITIAL else INITIAL
    earlier = case.earlier or replace(other_values(case), weights=other)
    first = [Build(earlier), *call("earlier", earlier)]
    return [*first, SetWeights(case, in_place), *call(MAIN, case), Judge(MAIN)]


PROBE = Probe(
    name="load-state-dict",
    trigger=Trigger.STATE,
    when="after load_state_dict brings new weights",
    control="it had these weights from the start",
    steps=partial(new_weights, in_place=False),
    needs="weights",
)
