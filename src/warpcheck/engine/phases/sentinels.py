"""Poison in padding, and the special values that the reference tests for. Most references accept none."""

from collections.abc import Iterable
from dataclasses import replace

from warpcheck.engine.phases.base import Phase, Proposal, Series, ask
from warpcheck.engine.plan import Plan, different
from warpcheck.execution.log import Log
from warpcheck.inputs.reach import sentinels_of
from warpcheck.inputs.sentinels import MASKS, PADDING
from warpcheck.model.trial import Status


def _cases(log: Log) -> list[Series]:
    plan, tensors = Plan(log), log.rules.tensors
    alone = [_try(plan, [name], sentinels_of(log.rules, name)) for name in tensors]
    # A merge of two parts meets its special case only where both are masked.
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in (name for name in tensors if set(MASKS) <= set(sentinels_of(log.rules, name))):
        groups.setdefault(tensors[name].shape, []).append(name)
    return [*alone, *(_try(plan, names, MASKS) for names in groups.values() if len(names) > 1)]


def _try(plan: Plan, names: list[str], families: Iterable[str]) -> Series:
    """Only what the reference accepts is counted."""
    bases = different(plan.roomy, plan.aligned)
    for family in families:
        # One of the two may happen to have no padding.
        for base in bases if family in PADDING else bases[:1]:
            case = replace(base, values={**base.values, **dict.fromkeys(names, family)})
            for each in different(replace(case, grads=()), case):
                trial = yield from ask(plan.log, each)
                if not trial.judged and trial.status is not Status.REFUSED:
                    break
                yield Proposal(each)


PHASE = Phase(name="sentinels", cases=_cases)
