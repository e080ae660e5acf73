"""The weights change in place, as an optimizer changes them. Finds copies that only loading refreshes."""

from dataclasses import replace
from functools import partial

from warpcheck.model.probes import load_state_dict

PROBE = replace(
    load_state_dict.PROBE,
    name="weights-in-place",
    when="after its weights change in place",
    steps=partial(load_state_dict.new_weights, in_place=True),
)
