"""Spends many cases on each compiled variant of a Triton kernel, since on a GPU a new one takes seconds."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from warpcheck.engine.phases.base import Proposal, Series
from warpcheck.engine.plan import Plan, different
from warpcheck.execution.log import Log
from warpcheck.model.case import ABSENT, Case, Factor

_CASES_FOR_A_VARIANT, _MIXED_CASES_FOR_A_VARIANT = 8, 16
# Triton tells an integer argument only by whether it is 1, a multiple of 16, or neither.
_VARIANTS_OF_AN_ARGUMENT = 3


def compiles_variants(log: Log) -> bool:
    return log.traits.uses_triton and log.settings.device == "cuda"


def _is_only_data(factor: Factor, value: Any) -> bool:
    return factor.group in ("probe", "weights") or (factor.group == "values" and value != ABSENT)


class Pace:
    """In a run with a limit, a series whose next case may need a new variant waits its turn for one."""

    def __init__(self, baseline: Case) -> None:
        self._baseline = baseline
        self._seen: set[frozenset[tuple[Factor, Any]]] = set()
        self._cases = self._last_turn = 0

    def counting(self, series: Series) -> Series:
        for proposal in series:
            self._cases += 1
            yield proposal

    def keeping(self, series: Series) -> Iterator[Proposal | None]:
        """None while it waits."""
        for proposal in self.counting(series):
            changes = ((each, proposal.case.get(each)) for each in proposal.case.differences(self._baseline))
            form = frozenset(
                each for each in changes if each[0].group != "layouts" and not _is_only_data(*each)
            )
            if form not in self._seen:
                self._seen.add(form)
                turn = self._last_turn = max(self._last_turn + _CASES_FOR_A_VARIANT, self._cases)
                while self._cases < turn:
                    yield None
            yield proposal


class Reuse:
    """Moves most mixed cases onto variants that earlier ones have had compiled."""

    def __init__(self, plan: Plan) -> None:
        self._log, self._bases = plan.log, different(plan.training, plan.aligned, plan.roomy)
        self._compiled, self._drawn = list(self._bases), 0
        self._free_sizes: set[str] = set()
        self._free_changes: set[tuple[Factor, Any]] = set()

    def learn(self) -> None:
        """Which changes to a case need no compile, from the trials that made only one."""
        sizes: defaultdict[str, dict[int, int]] = defaultdict(dict)
        usual = [trial for base in self._bases if (trial := self._log.latest(base))]
        # A forecast's pretended trials take no time.
        for trial in (trial for trial in self._log if trial.passed and trial.seconds):
            for base in usual:
                match trial.case.differences(base.case):
                    case [Factor("dims", name)] if base is usual[0]:
                        sizes[name][trial.case.dims[name]] = trial.trace.variants
                    case [factor] if factor.group != "dims" and trial.trace.variants == base.trace.variants:
                        self._free_changes.add((factor, trial.case.get(factor)))
        self._free_sizes = {
            name
            for name, variants in sizes.items()
            if len(set(variants.values())) <= _VARIANTS_OF_AN_ARGUMENT < len(variants)
        }

    def moved(self, drawn: Case) -> Case:
        self._drawn += 1
        if self._drawn % _MIXED_CASES_FOR_A_VARIANT == 0:
            self._compiled.append(drawn)
            return drawn
        first = drawn.seed % len(self._compiled)
        trials = map(self._log.latest, (*self._compiled[first:], *self._compiled[:first]))
        earlier = next((trial.case for trial in trials if trial and trial.passed), self._bases[0])
        case = drawn
        for factor in drawn.differences(earlier):
            value, was = drawn.get(factor), earlier.get(factor)
            is_free = factor.group == "dims" and factor.name in self._free_sizes
            is_free |= _is_only_data(factor, value) and _is_only_data(factor, was)
            is_free |= (factor, value) in self._free_changes and was == self._bases[0].get(factor)
            case = case if is_free else case.set(factor, was)
        return case if self._log.rules.admits(case) else case.resized(**earlier.dims)
