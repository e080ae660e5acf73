"""The emulator runs warps and blocks in another order, which a right kernel does not notice."""

from warpcheck.core.observation import Conditions
from warpcheck.core.vocabulary import Trigger
from warpcheck.probes.base import Probe

PROBE = Probe(
    name="warp-order",
    trigger=Trigger.SCHEDULE,
    when="when warps or blocks run in another order",
    control="they run in order",
    conditions=lambda case: Conditions(schedule="shuffled" if case.seed % 2 else "reversed"),
    only_on="emulator",
    counterpart="sanitizer",
)
