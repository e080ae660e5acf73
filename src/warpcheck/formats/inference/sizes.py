"""Finds which constants are sizes, and the formula of each axis and argument, by changing them in turn."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from warpcheck.formats import popcorn
from warpcheck.formats.inference.outline import Outline, Slot, outline
from warpcheck.formats.inference.recipe import Recipe
from warpcheck.formats.inference.symbols import Symbol
from warpcheck.formats.running import blaming
from warpcheck.model.errors import BrokenReference
from warpcheck.model.formulas import evaluate, names_in

_SMALL_SIZES = (2, 8)
_Run = tuple[dict[str, int], Outline]


@dataclass
class Sizes:
    usual: Outline
    device: str
    """Where `get_inputs` can run: `meta`, unless it looks at its own values."""
    nominal: dict[str, int] = field(default_factory=dict)
    formulas: dict[Slot, str] = field(default_factory=dict)
    derived: dict[str, str] = field(default_factory=dict)
    slots: dict[str, set[Slot]] = field(default_factory=dict)
    """The numbers that each size changes."""
    declared: dict[str, range] = field(default_factory=dict)
    """What `get_inputs` itself draws for a jittered size."""
    fixed: dict[str, str] = field(default_factory=dict)
    """The sizes that must not vary, each with its reason."""
    tied: dict[str, str] = field(default_factory=dict)
    """The formula of each size that must follow another."""
    where: list[str] = field(default_factory=list)
    draws: int = 32
    """How many seeds `get_inputs` gets, for the inputs that only it can make."""

    def is_an_axis_length(self, name: str) -> bool:
        return any(slot[0] == "axis" for slot in self.slots[name])


def find_sizes(recipe: Recipe) -> Sizes:
    sizes = _first_run(recipe)
    reseeded = (_try(recipe, sizes, {}, seed=seed) for seed in (1, 2, 3))
    if any(result is None or result.numbers != sizes.usual.numbers for result in reseeded):
        sizes.draws = 1
    runs: list[_Run] = [({}, sizes.usual)]
    for name, knob in recipe.knobs.items():
        if knob.constant in recipe.no_sizes:
            continue
        tried = [{name: value} for value in (knob.value + 1, 2 * (knob.value or 1), 3 * knob.value + 5)]
        results = [(change, _try(recipe, sizes, change)) for change in tried]
        ran = [(change, result) for change, result in results if result is not None]
        changed = {s for _, result in ran for s, n in result.numbers.items() if n != sizes.usual.numbers[s]}
        if changed:
            sizes.nominal[name], sizes.slots[name] = knob.value, changed
            runs += ran
    # Changing all at once tells `a * b` from a formula that only agrees with it one size at a time.
    together = {name: value * (2 + i % 3) for i, (name, value) in enumerate(sizes.nominal.items())}
    if (result := _try(recipe, sizes, together)) is not None:
        runs.append((together, result))
    candidates = _symbolic_run(recipe, sizes)
    # A floor, as in `max(n, 64)`, shows only far below the file's own sizes.
    small = [dict.fromkeys(sizes.nominal, size) for size in _SMALL_SIZES]
    small_runs = [(change, result) for change in small if (result := _try(recipe, sizes, change)) is not None]
    for slot, value in sizes.usual.numbers.items():
        causes = [name for name, slots in sizes.slots.items() if slot in slots]
        likely = [*candidates, *_guesses(value, causes, sizes.nominal)] if causes else []
        likely = [formula for formula in likely if set(names_in(formula)) >= set(causes)]
        fitting = _fit(slot, likely, sizes, [*runs, *small_runs]) or _fit(slot, likely, sizes, runs)
        sizes.formulas[slot] = fitting or str(value)
        if fitting is None:
            sizes.fixed |= dict.fromkeys(causes, "no simple formula gives the shapes that follow from it")
    _name_derived(sizes)
    return sizes


def _first_run(recipe: Recipe) -> Sizes:
    try:
        return Sizes(outline(recipe, {}, "meta"), "meta")
    except BrokenReference:
        raise
    except (Exception, SystemExit) as error:
        with blaming(BrokenReference, recipe.path, "the reference's inputs cannot be made"):
            if not needs_values(error):
                raise
            return Sizes(outline(recipe, {}, "cpu"), "cpu")


def needs_values(error: BaseException) -> bool:
    """Whether `error` only says that a meta tensor has no values."""
    words = str(error).lower()
    return isinstance(error, NotImplementedError) or any(word in words for word in ("meta", "data-dependent"))


def _try(
    recipe: Recipe,
    sizes: Sizes,
    change: Mapping[str, int],
    jitter: popcorn.Listener | None = None,
    seed: int = 0,
) -> Outline | None:
    try:
        result = outline(recipe, change, sizes.device, seed=seed, jitter=jitter)
    except Exception:
        return None
    # A constant that changes a rank or the length of a list cannot be a size in a space.
    return result if result.numbers.keys() == sizes.usual.numbers.keys() else None


def _symbolic_run(recipe: Recipe, sizes: Sizes) -> list[str]:
    """Every formula that the file computes from its sizes. Notes the derived constants and the jitter."""
    seen: set[str] = set()
    bands: dict[str, set[int]] = {}

    def listen(centre: int, drawn_around: Callable[[int], range]) -> int:
        if (name := getattr(centre, "formula", None)) in sizes.nominal:
            band = set(drawn_around(int(centre)))
            bands[name] = bands.get(name, band) & band
        return centre

    symbols = {name: Symbol(value, name, seen) for name, value in sizes.nominal.items()}
    if (result := _try(recipe, sizes, symbols, listen)) is not None:
        for name, value in result.made.constants.items():
            if isinstance(value, Symbol) and name not in recipe.knobs and value.formula not in sizes.nominal:
                sizes.derived[name] = value.formula
    for name, band in bands.items():
        if band and _is_always_jittered(recipe, sizes, name):
            low, *rest = sorted(band)
            sizes.declared[name] = range(low, max(band) + 1, rest[0] - low if rest else 1)
    return sorted(seen, key=lambda formula: (len(formula), formula))


def _is_always_jittered(recipe: Recipe, sizes: Sizes, name: str) -> bool:
    """A constant that is also used without jitter promises only its own value, and no range."""
    usual, other = sizes.nominal[name], 2 * sizes.nominal[name]
    marked = {name: Symbol(usual, name, set())}
    by_jitter = _try(recipe, sizes, marked, lambda n, _: other if getattr(n, "formula", "") == name else n)
    by_constant = _try(recipe, sizes, {name: other})
    return by_jitter is not None and by_constant is not None and by_jitter.numbers == by_constant.numbers


def _fit(slot: Slot, likely: list[str], sizes: Sizes, runs: list[_Run]) -> str | None:
    for formula in likely:
        if all(_value(formula, sizes.nominal | change) == result.numbers[slot] for change, result in runs):
            return formula
    return None


def _guesses(value: int, causes: list[str], nominal: Mapping[str, int]) -> Iterator[str]:
    """Likely formulas for arithmetic that a `Symbol` cannot record, because torch or floats did it."""
    for whole in (" * ".join(causes), " + ".join(causes)):
        yield whole
        if base := evaluate(whole, nominal):
            yield f"{whole} {'+' if value > base else '-'} {abs(value - base)}"
            ratio = Fraction(value, base).limit_denominator(16)
            scaled = whole if ratio.numerator == 1 else f"{ratio.numerator} * ({whole})"
            yield scaled if ratio.denominator == 1 else f"({scaled}) // {ratio.denominator}"


def _value(formula: str, known: Mapping[str, int]) -> int | None:
    try:
        return evaluate(formula, known)
    except ArithmeticError:
        return None


def _name_derived(sizes: Sizes) -> None:
    names = {formula: name for name, formula in sizes.derived.items()}
    sizes.derived = {name: formula for formula, name in names.items() if formula in sizes.formulas.values()}
    sizes.formulas = {slot: names.get(formula, formula) for slot, formula in sizes.formulas.items()}
