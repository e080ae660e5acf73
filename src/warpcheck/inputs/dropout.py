"""Switches dropout off without `eval()`, which would change BatchNorm and every `if self.training`."""

from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any

import torch
from torch import nn
from torch.nn import functional

_MARK = "_warpcheck_dropout_off"
_FUNCTIONS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
_RATES = ("dropout", "dropout_p", "dropout_prob", "dropout_rate", "drop_prob", "drop_rate", "p_dropout")
_replaced: list[dict[str, Callable[..., Any]]] = []


def switch_off(module: nn.Module, *, had_rate: bool = False) -> nn.Module:
    changed, calls_function = had_rate, False
    for part in module.modules():
        for name in ("p",) if isinstance(part, nn.modules.dropout._DropoutNd) else _RATES:
            rate = vars(part).get(name)
            if isinstance(rate, float) and rate > 0:
                setattr(part, name, 0.0)
                changed = True
        calls_function = calls_function or _calls_dropout(type(part))  # type: ignore[arg-type]
    if calls_function and _MARK not in vars(module):
        # One side may hold an `nn.Dropout` where the other calls the function with a literal rate.
        module.register_forward_pre_hook(_replace_functions)
        module.register_forward_hook(_restore_functions, always_call=True)
    if changed or calls_function:
        vars(module)[_MARK] = True
    return module


def was_switched_off(module: nn.Module) -> bool:
    return _MARK in vars(module)


@cache
def _calls_dropout(kind: type) -> bool:
    own = [base for base in kind.__mro__ if not base.__module__.startswith("torch.")]
    codes = [getattr(member, "__code__", None) for base in own for member in vars(base).values()]
    used = [set(code.co_names) for code in codes if isinstance(code, CodeType)]
    return any(names & set(_FUNCTIONS) and names & {"F", "functional"} for names in used)


def _unchanged(input: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return input


def _replace_functions(*_: Any) -> None:
    _replaced.append({name: getattr(functional, name) for name in _FUNCTIONS})
    vars(functional).update(dict.fromkeys(_FUNCTIONS, _unchanged))


def _restore_functions(*_: Any) -> None:
    if _replaced:
        vars(functional).update(_replaced.pop())
