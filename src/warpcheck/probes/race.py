"""The emulator tracks every access, and names the two that no barrier orders."""

from warpcheck.core.observation import Conditions
from warpcheck.core.vocabulary import Trigger
from warpcheck.probes.base import Probe

PROBE = Probe(
    name="race",
    trigger=Trigger.SCHEDULE,
    when="between threads",
    control="the threads happen to run in a lucky order",
    conditions=lambda _: Conditions(find_races=True),
    only_on="emulator",
    counterpart="sanitizer",
)
