"""Every mutant of a CUDA source, and a fair sample of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from warpcheck.apps.mutate.changes import CHANGES, Change
from warpcheck.apps.mutate.code import Code
from warpcheck.inputs.noise import derive_seed
from warpcheck.model.mutants import Edit, Mutant
from warpcheck.toolchain.keys import digest


def mutants_of(source: str) -> list[Mutant]:
    code, key, mutants = Code(source), digest(source), []
    seen: Counter[tuple[str, ...]] = Counter()
    for name, (first, last, text) in _changes(code):
        start, stop = code.span(first, last)
        file, line = code.origin(start)
        line_start, line_stop = source.rfind("\n", 0, start) + 1, (source + "\n").find("\n", stop)
        before = " ".join(source[line_start:line_stop].split())
        after = " ".join((source[line_start:start] + text + source[stop:line_stop]).split())
        identity = (Path(file).name, before, after)
        seen[identity] += 1
        # Later lines keep their numbers.
        edit = Edit(key, start, stop, text + "\n" * source.count("\n", start, stop))
        if after != before:
            name_id = digest(repr((identity, seen[identity])))[:6]
            mutants.append(
                Mutant(id=name_id, change=name, file=file, line=line, before=before, after=after, edit=edit)
            )
    return sorted(mutants, key=lambda mutant: mutant.edit.start)


def _changes(code: Code) -> Iterator[tuple[str, Change]]:
    on_device = [at for body in code.device_bodies() for at in code.changeable(body)]
    for name, find in CHANGES.items():
        for at in code.changeable(range(len(code) - 1)) if name == "grid" else on_device:
            yield from ((name, change) for change in find(code, at))


def stirred(mutants: Sequence[Mutant], seed: int) -> list[Mutant]:
    """The kinds of change take turns, so that the first few mutants have one of each."""
    turns: Counter[str] = Counter()

    def turn(mutant: Mutant) -> int:
        turns[mutant.change] += 1
        return turns[mutant.change]

    return sorted(sorted(mutants, key=lambda mutant: derive_seed(seed, mutant.id)), key=turn)
