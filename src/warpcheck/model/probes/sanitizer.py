"""The call runs under compute-sanitizer's racecheck and memcheck, which name source lines."""

from warpcheck.model.probes.base import Probe
from warpcheck.model.vocabulary import Trigger

PROBE = Probe(
    name="sanitizer",
    trigger=Trigger.SCHEDULE,
    when="under compute-sanitizer",
    control="the GPU happens to hide it",
    only_on="cuda",
    counterpart="race",
    worker="sanitizer",
    may_refuse=True,
)
