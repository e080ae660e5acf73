"""The same call many times on the GPU, where a race shows as a result that differs now and then."""

import torch

from warpcheck.core.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs
from warpcheck.probes.base import Bench, Probe, call_once

_RUNS = 20


def _distance(first: Outputs, other: Outputs) -> float:
    gaps = [
        (other[label].to(torch.complex128) - value).abs().nan_to_num(torch.inf)[other[label] != value].sum()
        for label, value in first.items()
    ]
    return float(sum(gaps))


def _run(bench: Bench) -> list[Outputs]:
    """Atomics may differ from run to run and still be right, so the furthest result goes to the oracle."""
    first, *others = (call_once(bench)[0] for _ in range(_RUNS))
    return [first, max(others, key=lambda other: _distance(first, other))]


PROBE = Probe(
    name="repeat",
    trigger=Trigger.SCHEDULE,
    when="in some of many runs",
    control="the GPU happens to schedule it well",
    run=_run,
    only_on="cuda",
    counterpart="race",
)
