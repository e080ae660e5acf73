"""Hypothesis strategies for cases.

Every draw is a whole number below 100. Hypothesis mixes constants harvested from imported modules into
wider draws, so that one more import would change what a seed gives.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.reach import tensor_sizes
from warpcheck.inputs.sizes import AWKWARD, ceiling, nearest_promised
from warpcheck.model.case import Case, Factor
from warpcheck.model.parts import Dim
from warpcheck.model.space import Rules

T = TypeVar("T")
Menu = Mapping[Factor, Sequence[Any]]
"""The values that each factor may take. A size that is not listed is drawn freely."""

_WIDEST_DRAW = 99
_SMALL_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3)
# Small tiles come up more often, since their cases cost less.
_TILES = (4, 8, 8, 8, 16, 16, 16, 16, 32, 32, 32, 32, 64, 64, 64, 128, 128, 256, 512, 1024)
_DELTAS = (0, 1, -1, 0, 1, -1, 2, -2, 3)
MOST_ELEMENTS = 2**16
# In a longer run, Hypothesis spends two thirds of its time on near copies of earlier examples.
_EXAMPLES_A_RUN = 10
_ONLY_GENERATE = settings(
    settings.get_profile("default"),
    max_examples=_EXAMPLES_A_RUN,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    verbosity=Verbosity.quiet,
    suppress_health_check=list(HealthCheck),
    backend="hypothesis",
)


def pick(draw: st.DrawFn, values: Sequence[T]) -> T:
    if len(values) > _WIDEST_DRAW:
        return pick(draw, values[draw(st.integers(0, _WIDEST_DRAW - 1)) :: _WIDEST_DRAW])
    return values[draw(st.integers(0, len(values) - 1))]


@st.composite
def jittered(draw: st.DrawFn, largest: int) -> int:
    """`k * tile + delta`, or an awkward size."""
    if draw(st.integers(0, 4)) == 0:
        return pick(draw, [size for size in AWKWARD if size <= largest])
    tile = pick(draw, [tile for tile in _TILES if tile <= largest] or [1])
    size = draw(st.integers(1, min(4, largest // tile))) * tile + pick(draw, _DELTAS)
    return min(max(size, 1), largest)


def _draw_size(draw: st.DrawFn, size: Dim, *, long: bool, promised: bool) -> int:
    value = draw(jittered(ceiling(size))) if long else pick(draw, _SMALL_SIZES)
    return nearest_promised(size, value) if promised else value


@st.composite
def cases_around(
    draw: st.DrawFn, rules: Rules, baseline: Case, menu: Menu, *, only_promised: bool = False
) -> Case:
    """`baseline` with new sizes, one or two of them long, and with a few other factors changed."""
    case = replace(baseline, seed=sum(draw(st.integers(0, 96)) * 97**place for place in range(3)))
    groups: dict[str, list[Factor]] = {}
    for factor, values in menu.items():
        if values and factor.group != "dims":
            groups.setdefault(factor.group, []).append(factor)
    # These groups have a choice for each tensor, so they are picked more often.
    turns = [*groups, *(group for group in ("layouts", "values", "values", "dtype") if group in groups)]
    for _ in range(draw(st.integers(0, 5)) if turns else 0):
        factor = pick(draw, groups[pick(draw, turns)])
        changed = case.set(factor, pick(draw, menu[factor]))
        case = changed if rules.allows(changed.dims, changed.choices) else case

    free = [name for name, size in rules.dims.items() if not size.fixed]
    most = max(MOST_ELEMENTS, 2 * sum(tensor_sizes(rules, baseline)))
    long = [pick(draw, free) for _ in range(pick(draw, (1, 1, 2)))] if free else []
    within_promise = only_promised or draw(st.integers(0, 7)) < 7
    for name in dict.fromkeys([*long[:1], *(name for name in free if name not in long), *long[1:]]):
        size, listed = rules.dims[name], menu.get(Factor("dims", name))
        if listed is None:
            # A pair file's baseline is far below its promised sizes, which cost too much to draw often.
            promised = only_promised or (within_promise and size.promises(baseline.dims[name]))
            promised &= only_promised or size.among is None or len(size.among) > 1
            value = _draw_size(draw, size, long=name in long, promised=promised)
        else:
            value = pick(draw, listed)
        changed = case.resized(**{name: value})
        if rules.allows(changed.dims, changed.choices) and sum(tensor_sizes(rules, changed)) <= most:
            case = changed
    return case


def draw_cases(strategy: st.SearchStrategy[Case], count: int, run_seed: int) -> list[Case]:
    """Up to `count` cases. They run outside Hypothesis, which would stop at the first failure."""
    drawn: dict[str, Case] = {}

    def keep(case: Case) -> None:
        drawn[case.key] = case

    # Not as decorators: Hypothesis tokenizes the function's source on each run, decorators included.
    collect = _ONLY_GENERATE(given(strategy)(keep))
    for turn in range(count):
        if len(drawn) < count:
            run: Callable[..., None] = seed(derive_seed(run_seed, turn))(collect)
            run()
    # Hypothesis gives its simplest examples first, so shuffle them.
    return sorted(drawn.values(), key=lambda case: derive_seed(case.key))[:count]
