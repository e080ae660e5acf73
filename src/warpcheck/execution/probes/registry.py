"""All the ways to call a kernel. Of those that find the same fault, the most telling comes first."""

from warpcheck.execution.probes import (
    cuda_graph,
    guard_before,
    new_size,
    new_weights,
    race,
    repeat,
    same_address,
    sanitizer,
    second_backward,
    second_call,
    side_stream,
    warp_order,
)
from warpcheck.execution.probes.base import Probe
from warpcheck.model.case import Case

PLAIN = Probe(name="", trigger=None, when="", control="")
CALL_PROBES = {
    probe.name: probe
    for probe in (
        race.PROBE,
        second_call.PROBE,
        side_stream.PROBE,
        new_weights.LOADED,
        same_address.PROBE,
        new_weights.IN_PLACE,
        new_size.PROBE,
        guard_before.PROBE,
        warp_order.PROBE,
        repeat.PROBE,
        second_backward.PROBE,
        cuda_graph.PROBE,
        sanitizer.PROBE,
    )
}


def probe_of(case: Case) -> Probe:
    return CALL_PROBES.get(case.probe or "", PLAIN)


def earlier_of(case: Case) -> Case | None:
    make = probe_of(case).earlier
    return None if make is None else case.earlier or make(case)
