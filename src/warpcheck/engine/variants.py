"""Spends many cases on each compiled variant of a Triton kernel, since on a GPU a new one takes seconds."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from warpcheck.engine.phases.base import Proposal, Series
from warpcheck.engine.plan import Plan, different
from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.reach import elements, tensor_sizes
from warpcheck.inputs.strategies import MOST_ELEMENTS
from warpcheck.model.case import ABSENT, Case, Factor

Form = frozenset[tuple[Factor, Any]]
"""Those of a case's changes to the baseline that are likely to need a compile."""

# In a timed run: about as many as can be judged while a machine compiles one variant.
_CASES_FOR_A_VARIANT = 14
_MIXED_CASES_FOR_A_VARIANT, _TIMED_MIXED_CASES_FOR_A_VARIANT = 4, 32
# Triton tells an integer argument only by whether it is 1, a multiple of 16, or neither.
_VARIANTS_OF_AN_ARGUMENT = 3


def _is_only_data(factor: Factor, value: Any) -> bool:
    return factor.group in ("probe", "weights") or (factor.group == "values" and value != ABSENT)


def _form_of(case: Case, baseline: Case) -> Form:
    changes = ((factor, case.get(factor)) for factor in case.differences(baseline))
    return frozenset(each for each in changes if each[0].group != "layouts" and not _is_only_data(*each))


class Pace:
    """In a timed run, a series whose next case may need a new variant waits its turn for one."""

    def __init__(self, baseline: Case) -> None:
        self._baseline = baseline
        self._seen: set[Form] = set()
        self._cases = self._last_turn = 0

    def counting(self, series: Series) -> Series:
        for proposal in series:
            self._cases += 1
            yield proposal

    def keeping(self, series: Series) -> Iterator[Proposal | None]:
        """None while it waits."""
        for proposal in self.counting(series):
            form = _form_of(proposal.case, self._baseline)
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
        self._compiled: list[Case] = []
        self._drawn = 0
        self._free_sizes: set[str] = set()
        self._free_changes: set[tuple[Factor, Any]] = set()

    def learn(self) -> None:
        """Which changes to a case need no compile, from the trials that made only one."""
        log, plain = self._log, (each for each in self._log if each.passed and not each.case.layouts)
        small = (each.case for each in plain if min(tensor_sizes(log.rules, each.case), default=1) > 0)
        small = (case for case in small if elements(log.rules, case) <= MOST_ELEMENTS)
        self._compiled = list(
            {_form_of(case, self._bases[0]): case for case in reversed(list(small))}.values()
        )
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
        every = _TIMED_MIXED_CASES_FOR_A_VARIANT if self._log.settings.budget else _MIXED_CASES_FOR_A_VARIANT
        if self._drawn % every == 0:
            return drawn
        # Chosen so that one candidate more or less changes few choices, and a forecast stays true.
        earlier = min(
            self._compiled, key=lambda case: derive_seed(case.key, drawn.seed), default=self._bases[0]
        )
        case = drawn
        for factor in drawn.differences(earlier):
            value, was = drawn.get(factor), earlier.get(factor)
            is_free = factor.group == "dims" and factor.name in self._free_sizes
            is_free |= _is_only_data(factor, value) and _is_only_data(factor, was)
            is_free |= (factor, value) in self._free_changes and was == self._bases[0].get(factor)
            case = case if is_free else case.set(factor, was)
        return case if self._log.rules.admits(case) else case.resized(**earlier.dims)
