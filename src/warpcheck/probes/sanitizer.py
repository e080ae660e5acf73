"""The call runs under compute-sanitizer's racecheck and memcheck, which name source lines."""

from warpcheck.core.vocabulary import Trigger
from warpcheck.probes.base import Probe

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
