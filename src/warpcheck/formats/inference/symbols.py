"""Integers that remember how they were computed from the knobs."""

import ast
from collections.abc import Callable
from typing import Any, Self

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "pow": "**", "lshift": "<<"}
_MAX_LENGTH = 200


class Symbol(int):
    """Each result of arithmetic on it adds its formula to `seen`."""

    formula: str
    seen: set[str]

    def __new__(cls, value: int, formula: str, seen: set[str]) -> Self:
        symbol = super().__new__(cls, value)
        symbol.formula, symbol.seen = formula, seen
        seen.add(formula)
        return symbol


def _operator(method: str, sign: str, *, reflected: bool) -> Callable[[Symbol, Any], Any]:
    def apply(self: Symbol, other: Any) -> Any:
        value = getattr(int, method)(self, other)
        if not isinstance(value, int):
            return value
        sides = [f"({self.formula})", f"({getattr(other, 'formula', other)})"]
        formula = ast.unparse(ast.parse(sign.join(reversed(sides) if reflected else sides)))
        return Symbol(value, formula, self.seen) if len(formula) < _MAX_LENGTH else value

    return apply


def _choosing(function: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*values: Any, **options: Any) -> Any:
        chosen, symbols = function(*values, **options), [each for each in values if isinstance(each, Symbol)]
        if options or not symbols or not all(isinstance(each, int) for each in values):
            return chosen
        formula = f"{function.__name__}({', '.join(str(getattr(each, 'formula', each)) for each in values)})"
        return Symbol(chosen, formula, symbols[0].seen)

    return choose


MAX_AND_MIN: dict[str, Any] = {"max": _choosing(max), "min": _choosing(min)}
"""Python's own `max` and `min` would forget the value that they did not choose."""

for _name, _sign in _OPERATORS.items():
    setattr(Symbol, f"__{_name}__", _operator(f"__{_name}__", _sign, reflected=False))
    setattr(Symbol, f"__r{_name}__", _operator(f"__r{_name}__", _sign, reflected=True))
