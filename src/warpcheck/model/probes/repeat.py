"""The same call many times on the GPU, where a race shows as a result that differs now and then."""

from warpcheck.model.probes.base import Probe
from warpcheck.model.vocabulary import Trigger

PROBE = Probe(
    name="repeat",
    trigger=Trigger.SCHEDULE,
    when="in some of many runs",
    control="the GPU happens to schedule it well",
    runs=20,
    only_on="cuda",
    counterpart="race",
)
