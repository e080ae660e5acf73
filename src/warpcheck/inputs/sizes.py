"""The sizes worth trying. Kernels break at the edges of tiles, which uniform draws almost never hit."""

from collections.abc import Mapping

from warpcheck.model.parts import Dim
from warpcheck.model.space import Rules

TILES = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
AWKWARD = (1, 2, 3, 4, 5, 6, 7, 12, 24, 48, 60, 96, 100, 192, 251, 768, 1000)
EDGES = tuple(sorted({*AWKWARD, *(tile + delta for tile in TILES for delta in (-1, 0, 1))}))
LAUNCH_LIMIT = 65_535
"""The most blocks along a grid's y or z axis."""
LARGEST_OFFSET = 2**31

# The sizes most likely to show a fault, for when only a few cases fit the budget.
_FIRST = (1, 33, 2, 129, 64, 17, 1025, 3, 257, 60, 2049)


def ceiling(size: Dim) -> int:
    """The largest size that ordinary cases try."""
    if size.among is not None and len(size.among) > 1:
        return 2 * max(size.among) + 1
    if size.max is not None:
        return max(2 * size.max + 1, 65) if size.min == 1 else max(2 * size.max + 1, EDGES[-1])
    return max(EDGES[-1], size.nominal + 1)


def nearest_promised(size: Dim, wanted: int) -> int:
    if size.among is not None:
        return min(size.among, key=lambda value: abs(value - wanted))
    lowest = -(-size.min // size.multiple_of) * size.multiple_of
    value = max(-(-wanted // size.multiple_of) * size.multiple_of, lowest)
    return value if size.max is None else min(value, size.max - size.max % size.multiple_of)


def sizes_to_try(size: Dim) -> list[int]:
    """Every size planned for this axis, with those most likely to show a fault first."""
    if size.fixed:
        return []
    limits = [] if size.max is None else [size.max, size.max + 1]
    around = [size.nominal - 1, size.nominal + 1, size.nominal, size.min, *limits, *(size.among or ())[:16]]
    edges = [value for value in (*_FIRST, *EDGES) if value <= ceiling(size)]
    promised = [nearest_promised(size, value) for value in edges] if size.multiple_of > 1 else []
    ordered = [*edges[:4], *around, *edges, *promised]
    return [value for value in dict.fromkeys(ordered) if value >= 1]


def towards(rules: Rules, dims: Mapping[str, int], wanted: Mapping[str, int]) -> dict[str, int]:
    """`dims`, with each size at or just above its wanted value where the space's conditions let it be."""
    if rules.allows({**dims, **wanted}):
        return {**dims, **wanted}
    moved = dict(dims)
    for name in [*wanted] * 2:
        halvings = (moved[name] >> shift for shift in range(moved[name].bit_length(), 0, -1))
        options = (*range(wanted[name], 2 * wanted[name] + 9), *(v for v in halvings if v >= wanted[name]))
        closer = (v for v in options if abs(v - wanted[name]) < abs(moved[name] - wanted[name]))
        moved[name] = next((v for v in closer if rules.allows(moved | {name: v})), moved[name])
    return moved


def smallest_promised(rules: Rules) -> dict[str, int]:
    """The nominal sizes, each lowered as far as the space's promises and conditions let it go."""
    dims = rules.nominal
    for name in [*rules.dims] * 2:
        lower = (nearest_promised(rules.dims[name], value) for value in EDGES)
        dims[name] = next((v for v in lower if v < dims[name] and rules.allows(dims | {name: v})), dims[name])
    return dims
