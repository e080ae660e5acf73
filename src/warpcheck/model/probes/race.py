"""The emulator tracks every access, and names the two that no barrier orders."""

from warpcheck.model.observation import Conditions
from warpcheck.model.probes.base import Probe
from warpcheck.model.vocabulary import Trigger

PROBE = Probe(
    name="race",
    trigger=Trigger.SCHEDULE,
    when="between threads",
    control="the threads happen to run in a lucky order",
    conditions=lambda _: Conditions(find_races=True),
    only_on="emulator",
    counterpart="sanitizer",
)
