"""Mixed cases: several factors at once, drawn by Hypothesis around the baseline."""

from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from warpcheck.engine.phases.base import Phase, Proposal, Series, When
from warpcheck.engine.phases.lessons import Lessons
from warpcheck.engine.plan import Plan
from warpcheck.engine.variants import Reuse
from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.sizes import sizes_to_try
from warpcheck.inputs.strategies import cases_around, draw_cases
from warpcheck.model.case import UPSTREAM, Case, Factor
from warpcheck.model.probes.registry import CALL_PROBES, probe_of

_BATCH = 60
_DOUBLINGS = 6
_SIZES_WHEN_COMPILING = 6


def _series(plan: Plan) -> Series:
    log, lessons = plan.log, Lessons(plan)
    seed = derive_seed(log.settings.seed, plan.baseline.variant, log.settings.part)
    strategy = cases_around(plan.rules, plan.training, menu := _menu(plan))
    reuse = Reuse(plan) if log.compiles_variants else None
    for batch in count():
        if reuse is not None:
            reuse.learn()
        draw = partial(draw_cases, strategy, _BATCH, derive_seed(seed, batch))
        for drawn in log.drawn(repr((plan.training.key, menu, seed, batch)), draw):
            case = lessons.steered(reuse.moved(drawn) if reuse else drawn)
            case = case if case.grads else _without_backward(case)
            yield Proposal(case)
            yield from lessons.learn_from(case)


def _menu(plan: Plan) -> dict[Factor, list[Any]]:
    menu = {factor: list(values) for factor, values in plan.menu.items()}
    menu[Factor("probe")] = [p for p in menu.get(Factor("probe"), []) if not CALL_PROBES[p].is_slow]
    if plan.training.grads:
        menu[Factor("grads")] += [()] * len(menu[Factor("grads")])
    for name, size in plan.rules.dims.items():
        own = plan.baseline.dims[name]
        if plan.log.baseline and name in plan.log.baseline.breaks:
            # It fails at other values. If that is accepted, new faults are looked for at round ones.
            is_accepted = any(name in finding.involved for finding in plan.log.accepted)
            menu[Factor("dims", name)] = [own << shift for shift in range(_DOUBLINGS if is_accepted else 1)]
        elif name in plan.insisted:
            menu[Factor("dims", name)] = [own] * 13 + [size.nominal, 2 * own, max(own // 2, 1)]
        elif plan.log.traits.uses_triton:
            menu[Factor("dims", name)] = [own] * 3 + sizes_to_try(size)[:_SIZES_WHEN_COMPILING]
    return menu


def _without_backward(case: Case) -> Case:
    case = case.set(Factor("layouts", UPSTREAM), None).set(Factor("values", UPSTREAM), None)
    return replace(case, loss=None, probe=None if probe_of(case).needs == "gradients" else case.probe)


PHASE = Phase(name="mixed", cases=lambda log: [_series(Plan(log))], when=When.TO_FILL)
