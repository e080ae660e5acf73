"""The kernel's own launches are left out. If its results are right even so, those launches do not count."""

from warpcheck.model.observation import Conditions
from warpcheck.model.probes.base import Probe

PROBE = Probe(
    name="launch-count",
    trigger=None,
    when="with its launches left out",
    control="they run",
    conditions=lambda _: Conditions(skip_launches=True),
    needs="verdict",
)
