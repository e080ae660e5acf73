"""The parts that a space is made of: sizes, tensors with their domains, and choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from warpcheck.model.errors import SpaceError

DomainKind = Literal[
    "normal", "uniform", "interval", "positive", "gate", "log_gate", "unit_norm", "signs", "mask",
    "indices", "cu_seqlens",
]  # fmt: skip
FLOAT_DTYPES = ("float32", "float16", "bfloat16", "float64")
_OTHER_DTYPES = ("complex64", "complex128", "bool", "uint8", "int8", "int16", "int32", "int64")
LAYOUTS = (
    "contiguous", "transposed", "permuted", "channels-last", "sliced", "step-2", "expanded", "offset-1",
    "odd-unit-strides",
)  # fmt: skip


@dataclass(frozen=True)
class Domain:
    kind: DomainKind
    numbers: tuple[float, ...] = ()
    limit: str | None = None
    """A formula for the exclusive bound of indices, or for the last of `cu_seqlens`."""

    @property
    def is_unbounded(self) -> bool:
        return self.kind in ("normal", "uniform")

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("signs", "mask", "indices", "cu_seqlens")


ANY_REAL = Domain("normal", (0.0, 1.0))


def dtype_name(dtype: object) -> str:
    """Dtypes are kept as names, so that fronts never need to import torch."""
    name = str(dtype).removeprefix("torch.")
    if name not in FLOAT_DTYPES + _OTHER_DTYPES:
        raise SpaceError(f"unknown dtype {dtype!r}; use one of {', '.join(FLOAT_DTYPES + _OTHER_DTYPES)}")
    return name


def layout_names(layouts: Sequence[str]) -> tuple[str, ...]:
    names = (layouts,) if isinstance(layouts, str) else tuple(layouts)
    if not names or any(name not in LAYOUTS for name in names):
        raise SpaceError(f"layouts must be one or more of {', '.join(LAYOUTS)}, not {layouts!r}")
    return names


@dataclass(frozen=True)
class Dim:
    nominal: int
    min: int = 1
    max: int | None = None
    multiple_of: int = 1
    among: tuple[int, ...] | None = None
    fixed: bool = False

    def promises(self, size: int) -> bool:
        if self.among is not None:
            return size in self.among
        return self.min <= size and (self.max is None or size <= self.max) and size % self.multiple_of == 0


def dim(
    nominal: int,
    *,
    min: int = 1,
    max: int | None = None,
    multiple_of: int = 1,
    among: Sequence[int] | None = None,
    fixed: bool = False,
) -> Dim:
    """A size, with the values that the kernel promises to accept.

    Other values are tried too, and the kernel may refuse those. A `fixed` size is never varied.
    """
    if not isinstance(nominal, int) or nominal < 0 or min < 0 or multiple_of < 1:
        raise SpaceError(f"dim({nominal!r}) needs whole sizes of 0 or more, and a `multiple_of` of 1 or more")
    listed = (nominal,) if fixed else None if among is None else tuple(sorted(set(among)))
    made = Dim(nominal, min, max, multiple_of, listed, fixed)
    if not made.promises(nominal):
        raise SpaceError(f"dim({nominal}) is outside its own limits (min, max, multiple_of or among)")
    return made


@dataclass(frozen=True, kw_only=True)
class Tensor:
    shape: tuple[str, ...]
    values: Domain
    dtype: str | None
    layouts: tuple[str, ...] | None
    optional: bool
    grad: bool
    scratch: bool
    transform: Callable[..., Any] | None


def tensor(
    shape: str | Sequence[str | int],
    *,
    values: Domain | None = None,
    dtype: object = None,
    layouts: Sequence[str] | None = None,
    optional: bool = False,
    grad: bool = False,
    scratch: bool = False,
    transform: Callable[..., Any] | None = None,
) -> Tensor:
    """A tensor argument.

    shape: size names, numbers or formulas, as a list or separated by spaces: `"batch 2*width 3"`.
    values: a domain from `warpcheck.values`; any real value by default.
    dtype: the tensor's own dtype, where it does not follow the case's.
    layouts: those that the kernel promises to accept, the usual one first; the space's by default.
    optional: the argument may be None.
    grad: check the gradient with respect to it.
    scratch: the kernel may overwrite it.
    transform: gives the drawn tensor its structure, as `torch.tril` does. Its further parameters name
        sizes, options or earlier inputs.
    """
    domain = ANY_REAL if values is None else values
    if not isinstance(domain, Domain):
        raise SpaceError(f"values must be a domain such as warpcheck.values.gate(), not {values!r}")
    usual = {"mask": "bool", "indices": "int64", "cu_seqlens": "int32"}.get(domain.kind)
    name = usual if dtype is None else dtype_name(dtype)
    if grad and name is not None and not name.startswith(("float", "bfloat", "complex")):
        raise SpaceError(f"a tensor of {name} has no gradient")
    axes = tuple(shape.split() if isinstance(shape, str) else map(str, shape))
    if domain.kind == "cu_seqlens" and len(axes) != 1:
        raise SpaceError(f"cu_seqlens has one axis, such as 'sequences+1', not {shape!r}")
    return Tensor(
        shape=axes,
        values=domain,
        dtype=name,
        layouts=None if layouts is None else layout_names(layouts),
        optional=optional,
        grad=grad,
        scratch=scratch,
        transform=transform,
    )


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]


def choice(*values: Any) -> Choice:
    """One of `values`, the usual one first. With one value, a constant."""
    if not values:
        raise SpaceError("choice() needs at least one value")
    return Choice(values)


def scalar(usual: float, *, low: float, high: float) -> Choice:
    """A float argument: `usual`, both ends, and points between them."""
    if not low <= usual <= high:
        raise SpaceError(f"scalar({usual}) is not between low={low} and high={high}")
    between = (low + (high - low) * share for share in (0.03, 0.37, 0.5, 0.81))
    return Choice(tuple(dict.fromkeys(map(float, (usual, low, high, *between)))))
