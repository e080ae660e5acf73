"""Every mutant of a CUDA source, and a fair sample of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from warpcheck.apps.mutate.changes import CHANGES, IN_HEADERS
from warpcheck.apps.mutate.code import Change, Code
from warpcheck.apps.mutate.narrow import mentions_16_bits
from warpcheck.inputs.noise import derive_seed
from warpcheck.model.mutants import Edit, Mutant
from warpcheck.toolchain.keys import digest


def mutants_of_target(target: str, sources: Sequence[str], headers: Sequence[str]) -> list[Mutant]:
    has_16_bits = any(map(mentions_16_bits, [*sources, *headers]))
    owners = [*((source, None) for source in sources), *((header, target) for header in headers)]
    return [each for text, owner in owners for each in mutants_of(text, has_16_bits, header_of=owner)]


def mutants_of(source: str, has_16_bits: bool = False, *, header_of: str | None = None) -> list[Mutant]:
    """Targets share headers, so the id of a header's mutant depends on the target, `header_of`."""
    code, key, mutants = Code(source, has_16_bits=has_16_bits), digest(source), []
    seen: Counter[tuple[str, ...]] = Counter()
    for name, (first, last, text) in _changes(code, IN_HEADERS if header_of else CHANGES):
        start, stop = code.span(first, last)
        file, line = code.origin(start)
        line_start, line_stop = source.rfind("\n", 0, start) + 1, (source + "\n").find("\n", stop)
        before = " ".join(source[line_start:line_stop].split())
        after = " ".join((source[line_start:start] + text + source[stop:line_stop]).split())
        identity = ((header_of or "") + Path(file).name, before, after)
        seen[identity] += 1
        # Later lines keep their numbers.
        edit = Edit(key, start, stop, text + "\n" * source.count("\n", start, stop))
        if after != before:
            name_id = digest(repr((identity, seen[identity])))[:6]
            mutants.append(
                Mutant(id=name_id, change=name, file=file, line=line, before=before, after=after, edit=edit)
            )
    return sorted(mutants, key=lambda mutant: mutant.edit.start)


def _changes(code: Code, names: Iterable[str]) -> Iterator[tuple[str, Change]]:
    on_device = [at for body in code.device_bodies() for at in code.changeable(body)]
    for name in names:
        for at in code.changeable(range(len(code) - 1)) if name == "grid" else on_device:
            yield from ((name, change) for change in CHANGES[name](code, at))


def stirred(mutants: Sequence[Mutant], seed: int) -> list[Mutant]:
    """The kinds of change take turns, so that the first few mutants have one of each."""
    turns: Counter[str] = Counter()

    def turn(mutant: Mutant) -> int:
        turns[mutant.change] += 1
        return turns[mutant.change]

    return sorted(sorted(mutants, key=lambda mutant: derive_seed(seed, mutant.id)), key=turn)
