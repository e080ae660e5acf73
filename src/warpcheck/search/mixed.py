"""Mixed cases: several factors at once, drawn by Hypothesis around the anchor."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count as counting
from typing import Any

from warpcheck.core.case import UPSTREAM, Case, Factor
from warpcheck.core.outcome import Status
from warpcheck.generate.noise import derive_seed
from warpcheck.generate.sizes import sizes_to_try
from warpcheck.generate.strategies import cases_around, draw_cases
from warpcheck.probes.registry import CALL_PROBES
from warpcheck.search.bases import Bases, Planned
from warpcheck.search.plan import Plan
from warpcheck.search.regions import Regions

_BATCH = 60
_SIZES_WHEN_COMPILING = 6


def mixed_cases(plan: Plan, breaks: set[str], regions: Regions, seed: int) -> Iterator[Planned]:
    """Endless. The sizes in `breaks` stay at the anchor's, since the kernel is known to fail at others."""
    runner, bases = plan.runner, plan.bases
    menu: dict[Factor, list[Any]] = {factor: list(values) for factor, values in plan.menu.items()}
    menu[Factor("probe")] = [p for p in menu.get(Factor("probe"), []) if CALL_PROBES[p].worker == "lasting"]
    if bases.training.grads:
        menu[Factor("grads")] += [()] * len(menu[Factor("grads")])
    for name, size in runner.rules.dims.items():
        own = bases.anchor.dims[name]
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
    own = bases.anchor.dims[name]
    outcomes = (bases.runner.run(bases.anchor.resized(**{name: size})) for size in (own + 1, 2 * own + 8))
    return all(outcome.status in (Status.REJECTED, Status.REFUSED) for outcome in outcomes)


def _without_backward(case: Case) -> Case:
    case = case.set(Factor("layouts", UPSTREAM), None).set(Factor("values", UPSTREAM), None)
    return replace(case, loss=None, probe=None if case.probe == "second-backward" else case.probe)
