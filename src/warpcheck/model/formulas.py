"""Values that a space computes from its sizes: a Python expression, or a function of named arguments."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache
from types import CodeType
from typing import Any

from warpcheck.model.errors import SpaceError

Formula = str | Callable[..., Any]

FUNCTIONS: dict[str, Any] = {
    "min": min, "max": max, "abs": abs, "int": int, "round": round, "ceil": math.ceil, "floor": math.floor,
}  # fmt: skip
_IGNORES_LARGE = "reads_no_large_input"


@cache
def _compiled(expression: str) -> CodeType:
    try:
        return compile(expression.strip(), "<space>", "eval")
    except SyntaxError as error:
        raise SpaceError(f"{expression!r} is not a Python expression: {error.msg}") from None


@cache
def _parameters(function: Callable[..., Any], given: int) -> tuple[str, ...] | None:
    """The names that `function` needs after `given` positional arguments. None if it takes any name."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[given:]
    except ValueError:
        # torch's built-in functions have no signature.
        return ()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return tuple(p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_POSITIONAL)


def names_in(formula: Formula, given: int = 0) -> tuple[str, ...]:
    if isinstance(formula, str):
        return tuple(name for name in _compiled(formula).co_names if name not in FUNCTIONS)
    return _parameters(formula, given) or ()


def reads_no_large_input(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Marks one that takes any name, so that large inputs need not be on the CPU for it."""
    vars(transform)[_IGNORES_LARGE] = True
    return transform


def may_read_large(transform: Formula, name: str) -> bool:
    takes_any = not isinstance(transform, str) and _parameters(transform, 1) is None
    return not hasattr(transform, _IGNORES_LARGE) if takes_any else name in names_in(transform, 1)


def evaluate(formula: Formula, known: Mapping[str, Any], *given: Any) -> Any:
    if isinstance(formula, str):
        if formula in known:
            return known[formula]
        return eval(_compiled(formula), {"__builtins__": FUNCTIONS}, dict(known))
    wanted = _parameters(formula, len(given))
    return formula(*given, **(known if wanted is None else {name: known[name] for name in wanted}))
