"""An operator's inputs, and what its kernel promises to accept."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from warpcheck.model.case import Case
from warpcheck.model.errors import SpaceError
from warpcheck.model.formulas import Formula, evaluate, names_in
from warpcheck.model.parts import FLOAT_DTYPES, LAYOUTS, Choice, Dim, Tensor, dim, dtype_name, layout_names


class Space:
    """The inputs to try.

    dims: each size's nominal value, a `dim(...)`, or a formula of earlier sizes.
    inputs: the arguments, passed by position in this order: `tensor(...)`, `choice(...)`, `scalar(...)`,
        or a formula such as the name of a size.
    dtypes: the float dtypes that the kernel promises, the usual one first.
    layouts: the layouts that it promises for tensors that name none; all by default.
    options: choices that are no argument themselves, for formulas to use.
    init: a module's constructor arguments: a list or dict of formulas, or a function that returns one.
    where: formulas that hold in every case.
    weight_grads: check the gradients of a module's parameters.

    A formula is a Python expression in a string, or a function whose parameters name sizes and options.
    """

    def __init__(
        self,
        *,
        dims: Mapping[str, int | Dim | Formula],
        inputs: Mapping[str, Tensor | Choice | Formula],
        dtypes: Sequence[object] = ("float32",),
        layouts: Sequence[str] = LAYOUTS,
        options: Mapping[str, Choice] | None = None,
        init: Sequence[Formula] | Mapping[str, Formula] | Callable[..., Any] = (),
        where: Formula | Sequence[Formula] = (),
        weight_grads: bool = False,
    ) -> None:
        self._dims = {name: dim(size) if isinstance(size, int) else size for name, size in dims.items()}
        self._inputs = dict(inputs)
        self._options = dict(options or {})
        self._dtypes = tuple(map(dtype_name, dtypes))
        self._layouts = layout_names(layouts)
        self._init = init.split() if isinstance(init, str) else init
        self._where = (where,) if isinstance(where, str) or callable(where) else tuple(where)
        self._weight_grads = weight_grads
        Rules(self).validate()


def with_gradients(space: Space) -> Space:
    """The same space, asking for the gradient of every real-valued input and of the weights."""
    changed = copy.copy(space)
    changed._inputs = space._inputs | {
        name: replace(part, grad=not part.values.is_discrete and part.dtype in (None, *FLOAT_DTYPES))
        for name, part in Rules(space).tensors.items()
    }
    changed._weight_grads = True
    return changed


class Rules:
    """The engine's view of a space. It is apart from `Space` to stay out of the public interface."""

    def __init__(self, space: Space) -> None:
        dims, inputs = space._dims.items(), space._inputs.items()
        self.dims: dict[str, Dim] = {name: size for name, size in dims if isinstance(size, Dim)}
        self.derived: dict[str, Formula] = {name: size for name, size in dims if not isinstance(size, Dim)}
        self.inputs = space._inputs
        self.tensors: dict[str, Tensor] = {name: part for name, part in inputs if isinstance(part, Tensor)}
        self.choices: dict[str, Choice] = space._options | {n: p for n, p in inputs if isinstance(p, Choice)}
        self.dtypes: tuple[str, ...] = space._dtypes
        self.where: tuple[Formula, ...] = space._where
        self.weight_grads: bool = space._weight_grads
        self._layouts = space._layouts
        self._init = space._init

    @property
    def nominal(self) -> dict[str, int]:
        return {name: size.nominal for name, size in self.dims.items()}

    def layouts_of(self, name: str) -> tuple[str, ...]:
        return self.tensors[name].layouts or self._layouts

    def known(self, dims: Mapping[str, int], choices: Mapping[str, int] | None = None) -> dict[str, Any]:
        """Everything that a formula may name. `choices` holds positions among each choice's values."""
        known = {name: part.values[(choices or {}).get(name, 0)] for name, part in self.choices.items()}
        known.update(dims)
        for name, formula in self.derived.items():
            known[name] = evaluate(formula, known)
        return known

    def shape(self, name: str, known: Mapping[str, Any]) -> tuple[int, ...]:
        return tuple(int(evaluate(axis, known)) for axis in self.tensors[name].shape)

    def allows(self, dims: Mapping[str, int], choices: Mapping[str, int] | None = None) -> bool:
        if any(size.fixed and dims[name] != size.nominal for name, size in self.dims.items()):
            return False
        try:
            known = self.known(dims, choices)
            return all(evaluate(condition, known) for condition in self.where) and all(
                self._can_fill(name, known) for name in self.tensors
            )
        except (ArithmeticError, ValueError):
            return False

    def admits(self, case: Case) -> bool:
        return self.allows(case.dims, case.choices)

    def init_arguments(self, case: Case) -> tuple[list[Any], dict[str, Any]]:
        known = self.known(case.dims, case.choices)
        if callable(self._init):
            made = evaluate(self._init, known)
            return ([], dict(made)) if isinstance(made, Mapping) else (list(made), {})
        if isinstance(self._init, Mapping):
            return [], {name: evaluate(formula, known) for name, formula in self._init.items()}
        return [evaluate(formula, known) for formula in self._init], {}

    def _can_fill(self, name: str, known: Mapping[str, Any]) -> bool:
        shape, domain = self.shape(name, known), self.tensors[name].values
        if any(size < 0 for size in shape):
            return False
        if domain.limit is None:
            return True
        limit = evaluate(domain.limit, known)
        if domain.kind == "indices":
            return 0 in shape or limit > domain.numbers[0]
        return shape[0] >= 2 and limit >= (0 if domain.numbers[0] else shape[0] - 1)

    def validate(self) -> None:
        if not self.dtypes or any(name not in FLOAT_DTYPES for name in self.dtypes):
            raise SpaceError(f"dtypes must be one or more of {', '.join(FLOAT_DTYPES)}")
        for name, part in self.choices.items():
            if not isinstance(part, Choice) or name in self.dims or name in self.derived:
                raise SpaceError(f"`{name}` must be a choice(...), with a name that no size has")
        names = {*self.dims, *self.choices}
        for name, formula in self.derived.items():
            _check_names(f"size `{name}`", [formula], names)
            names.add(name)
        for name, given in self.inputs.items():
            if isinstance(given, Tensor):
                _check_names(f"input `{name}`", [*given.shape, given.values.limit or "0"], names)
                if given.transform is not None:
                    earlier = list(self.inputs)[: list(self.inputs).index(name)]
                    _check_names(f"the transform of `{name}`", [given.transform], {*names, *earlier}, 1)
            elif not isinstance(given, Choice):
                _check_names(f"input `{name}`", [given], names)
        init = self._init.values() if isinstance(self._init, Mapping) else self._init
        _check_names("init", [init] if callable(init) else init, names)
        _check_names("where", self.where, names)
        if not self.allows(self.nominal):
            raise SpaceError(f"the nominal sizes {self.nominal} break `where`, or give an impossible tensor")


def _check_names(place: str, formulas: Iterable[object], names: set[str], given: int = 0) -> None:
    for formula in formulas:
        if not (isinstance(formula, str) or callable(formula)):
            raise SpaceError(f"{place} holds {formula!r}; write a formula such as '{formula}' instead")
        for name in names_in(formula, given):
            if name not in names:
                raise SpaceError(f"{place} uses `{name}`, which is none of: {', '.join(sorted(names))}")
