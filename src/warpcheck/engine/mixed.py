"""Mixed cases: several factors at once, drawn by Hypothesis around the baseline."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count as counting
from typing import Any

from warpcheck.engine.bases import Bases, Planned
from warpcheck.engine.plan import Plan
from warpcheck.engine.regions import Regions
from warpcheck.execution.probes.registry import CALL_PROBES
from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.sizes import sizes_to_try
from warpcheck.inputs.strategies import cases_around, draw_cases
from warpcheck.model.case import UPSTREAM, Case, Factor
from warpcheck.model.outcome import Status

_BATCH = 60
_SIZES_WHEN_COMPILING = 6


def mixed_cases(plan: Plan, breaks: set[str], regions: Regions, seed: int) -> Iterator[Planned]:
    """Endless. The sizes in `breaks` stay at the baseline's, since the kernel is known to fail at others."""
    runner, bases = plan.runner, plan.bases
    menu: dict[Factor, list[Any]] = {factor: list(values) for factor, values in plan.menu.items()}
    menu[Factor("probe")] = [p for p in menu.get(Factor("probe"), []) if CALL_PROBES[p].worker == "lasting"]
    if bases.training.grads:
        menu[Factor("grads")] += [()] * len(menu[Factor("grads")])
    for name, size in runner.rules.dims.items():
        own = bases.baseline.dims[name]
        if name in breaks:
            menu[Factor("dims", name)] = [own]
        elif name in bases.insisted or (not size.fixed and _is_fussy(bases, name)):
            menu[Factor("dims", name)] = [own] * 13 + [size.nominal, 2 * own, max(own // 2, 1)]
        elif runner.uses_triton:
            menu[Factor("dims", name)] = [own] * 3 + sizes_to_try(size)[:_SIZES_WHEN_COMPILING]
    strategy = cases_around(runner.rules, bases.training, menu)
    for batch in counting():
        for drawn in draw_cases(strategy, _BATCH, derive_seed(seed, batch)):
            case = regions.steer(drawn, from_refusals=True)
            yield (case if case.grads else _without_backward(case)), runner.ordinary


def _is_fussy(bases: Bases, name: str) -> bool:
    """Whether either side takes hardly any other value of this size."""
    own = bases.baseline.dims[name]
    outcomes = (bases.runner.run(bases.baseline.resized(**{name: size})) for size in (own + 1, 2 * own + 8))
    return all(outcome.status in (Status.REJECTED, Status.REFUSED) for outcome in outcomes)


def _without_backward(case: Case) -> Case:
    case = case.set(Factor("layouts", UPSTREAM), None).set(Factor("values", UPSTREAM), None)
    return replace(case, loss=None, probe=None if case.probe == "second-backward" else case.probe)
