"""The same call many times on the GPU, where a race shows as a result that differs now and then."""

from time import monotonic

import torch

from warpcheck.execution.probes.base import Bench, Probe, call_once
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import Outputs, differs

_RUNS = 20
# All the runs count as one call, and a large model or a slow kernel must not be taken for a hang.
_SECONDS = 1


def _as_real(value: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(value.resolve_conj()) if value.is_complex() else value).double()


def _distance(first: Outputs, other: Outputs) -> float:
    total = 0.0
    for label, value in first.items():
        was, now = _as_real(value), _as_real(other[label])
        total += float((now - was).abs().nan_to_num(torch.inf)[differs(was, now)].sum())
    return total


def _run(bench: Bench) -> list[Outputs]:
    """Atomics may differ from run to run and still be right, so the furthest result goes to the oracle."""
    (first,) = call_once(bench)
    deadline, others = monotonic() + _SECONDS, call_once(bench)
    while 1 + len(others) < _RUNS and monotonic() < deadline:
        others += call_once(bench)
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
