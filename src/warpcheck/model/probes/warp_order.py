"""The emulator runs warps and blocks in another order, which a right kernel does not notice."""

from warpcheck.model.observation import Conditions
from warpcheck.model.probes.base import Probe
from warpcheck.model.vocabulary import Trigger

PROBE = Probe(
    name="warp-order",
    trigger=Trigger.SCHEDULE,
    when="when warps or blocks run in another order",
    control="they run in order",
    conditions=lambda case: Conditions(schedule="shuffled" if case.seed % 2 else "reversed"),
    forms=lambda *_: 2,
    only_on="emulator",
    counterpart="sanitizer",
)
