"""Sixteen calls on one module, with tensors freed in between. Finds caches that start late or go stale."""

from dataclasses import replace

from warpcheck.model.case import ABSENT, Case, Factor
from warpcheck.model.probes.base import Probe, other_values
from warpcheck.model.program import MAIN, Build, Judge, Step, call
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Trigger

_ROUNDS = 4
_MOST_OPTIONS = 6


def _variations(case: Case, rules: Rules) -> list[Case]:
    """Each differs in one thing that a cache could ignore: the values, a size, an option or the dtype."""
    plain = replace(case, probe=None, earlier=None)
    sizes = [
        plain.resized(**{name: 2 * size}) for name, size in case.dims.items() if not rules.dims[name].fixed
    ]
    options = [
        plain.set(Factor("choices", name), (case.choices.get(name, 0) + 1) % len(choice.values))
        for name, choice in rules.choices.items()
        if len(choice.values) > 1
    ]
    options += [
        plain.set(Factor("values", name), None if case.values.get(name) == ABSENT else ABSENT)
        for name, part in rules.tensors.items()
        if part.optional
    ]
    dtypes = [name for name in (*rules.dtypes, "float16", "float32") if name != case.dtype]
    others = [*sizes[:1], *sizes[1:][-1:], *options[:_MOST_OPTIONS], replace(plain, dtype=dtypes[0])]
    return [replace(plain, seed=case.seed + 2), *others]


def _steps(case: Case, rules: Rules) -> list[Step]:
    variations = _variations(case, rules)
    changed = variations[case.seed % len(variations)]
    turns = (other_values(case), case, changed if rules.admits(changed) else variations[0], case)
    return [Build(case), *(step for each in turns * _ROUNDS for step in (*call(MAIN, each), Judge(MAIN)))]


PROBE = Probe(
    name="many-calls",
    trigger=Trigger.STATE,
    when="in a long run of calls",
    control="it is the first call",
    steps=_steps,
    forms=lambda case, rules: len(_variations(case, rules)),
    is_slow=True,
)
