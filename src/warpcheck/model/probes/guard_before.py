"""The unmapped page lies before each tensor instead of after it. Finds negative offsets."""

from warpcheck.model.observation import Conditions
from warpcheck.model.probes.base import Probe

PROBE = Probe(
    name="guard-before",
    trigger=None,
    when="before the start of a tensor",
    control="the memory there happens to be mapped",
    conditions=lambda _: Conditions(guard="before"),
)
