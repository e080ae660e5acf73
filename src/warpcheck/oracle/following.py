"""The reference's side of a program: the values that its steps use, and what each judged call must give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from warpcheck.inputs.tensors import Call
from warpcheck.model.budget import Budget
from warpcheck.model.case import INITIAL, UPSTREAM, WEIGHTS, Case
from warpcheck.model.program import (
    Backward,
    Build,
    Forward,
    Judge,
    Place,
    Program,
    Refill,
    Replay,
    SetWeights,
)
from warpcheck.oracle.expectations import Expectation, Expectations


class Weights(NamedTuple):
    """Which of the reference's weights the kernel has too, and which of those a case may set."""

    shared: frozenset[str] = frozenset()
    can_vary: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Expected:
    calls: Mapping[str, Call]
    """By the key of their case, with upstream gradients."""
    judged: Mapping[int, Expectation]
    """By the place of each `Judge` among the steps."""
    writable: frozenset[str]
    """The arguments and weights that the kernel may change."""

    @property
    def main(self) -> Expectation:
        return self.judged[max(self.judged)]


def cases_about_weights(program: Program) -> list[Case]:
    """Those for which `calls_of` and `follow` need the `Weights`, by the case's key."""
    every = (program.case, *program.others)
    return [case for case in every if _sets_weights(program, case) or WEIGHTS in case.grads]


def _sets_weights(program: Program, case: Case) -> bool:
    return case.weights != INITIAL or program.changes_weights


def calls_of(
    program: Program, expectations: Expectations, budget: Budget, weights: Mapping[str, Weights]
) -> dict[str, Call]:
    calls: dict[str, Call] = {}
    for case in (program.case, *program.others):
        varied = weights[case.key].can_vary if _sets_weights(program, case) else frozenset()
        call = expectations.call(case, budget, varied)
        alike = (other.instance for other in calls.values() if _builds_alike(call, other))
        calls[case.key] = replace(call, instance=next(alike, len(calls)))
    return calls


def _builds_alike(one: Call, other: Call) -> bool:
    """A constructor's arguments may hold new objects each time, so equal sizes are enough."""
    same_sizes = (one.case.dims, one.case.choices) == (other.case.dims, other.case.choices)
    return one.case.dtype == other.case.dtype and (same_sizes or repr(one.init) == repr(other.init))


def follow(
    program: Program,
    calls: Mapping[str, Call],
    expectations: Expectations,
    budget: Budget,
    weights: Mapping[str, Weights],
) -> Expected:
    """Raises `TooCostly`, or whatever the reference raises.

    Each call is worked out on a new instance, since a right kernel's result depends on no earlier call.
    """
    known: dict[tuple[str, str, bool], Expectation] = {}
    with_upstream = dict(calls)

    def expect(given: Call, weighted: Call, has_backward: bool) -> Expectation:
        key = given.case.key, weighted.case.key, has_backward
        if key not in known:
            case = replace(given.case, weights=weighted.case.weights, grads=given.case.grads * has_backward)
            shared = weights.get(given.case.key, Weights()).shared
            call = replace(given, case=case, weights=weighted.weights)
            known[key] = expectations.expect(call, budget, shared, lazy=True)
        return known[key]

    instances: dict[int, Call] = {}
    placed: dict[str, Call] = {}
    latest: dict[str, tuple[Call, Call, bool]] = {}
    judged: dict[int, Expectation] = {}
    for place, step in enumerate(program.steps):
        match step:
            case Build(case) | SetWeights(case):
                instances[calls[case.key].instance] = calls[case.key]
            case Place(name, case):
                placed[name] = calls[case.key]
            case Refill(name, source):
                placed[name] = placed[source]
            case Forward(name) | Replay(name):
                given = placed[name]
                latest[name] = given, instances.setdefault(given.instance, given), False
            case Backward(name) if placed[name].case.grads:
                given, weighted, _ = latest[name]
                latest[name] = given, weighted, True
                with_upstream[given.case.key] = replace(given, upstream=expect(*latest[name]).call.upstream)
            case Judge(name):
                judged[place] = expect(*latest[name])
    writable = {name for name, part in expectations.rules.tensors.items() if part.scratch}
    writable.update(*(each.runs.written for each in known.values()))
    if expectations.target.scratch_upstream:
        writable.add(UPSTREAM)
    return Expected(with_upstream, judged, frozenset(writable))
