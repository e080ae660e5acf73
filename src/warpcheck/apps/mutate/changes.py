"""The kinds of small change. A new kind is one function and one entry in `CHANGES`."""

import re
from collections.abc import Callable, Iterator

from warpcheck.apps.mutate import narrow
from warpcheck.apps.mutate.code import REAL_TYPES, Change, Code

_OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_OTHER_INDEX = {"threadIdx": "blockIdx", "blockIdx": "threadIdx", "blockDim": "gridDim"}
_OTHER_ARITHMETIC = {"+": "-", "-": "+", "+=": "=", "-=": "+=", "*=": "=", "/": "*", "%": "/"}
_OTHER_FUNCTION = {"fmaxf": "fminf", "fminf": "fmaxf", "max": "min", "min": "max", "fmax": "fmin"}
_BARRIERS = ("__syncthreads", "__syncwarp", "__threadfence", "__threadfence_block")
_LOWEST = ("INFINITY", "FLT_MAX", "DBL_MAX", "CUDART_INF_F", "HUGE_VALF")
_WHOLE_TYPES = re.compile(r"u?int\d*(_t)?|unsigned|long|size_t|ptrdiff_t|index_t")
_ZERO, _ONE = re.compile(r"0\.?0*f?"), re.compile(r"1\.0*f?")
_REAL_NUMBER = re.compile(r"((?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][+-]?\d+)?)([fF]?)")
# Keeps float16's 11 bits, and needs no header.
_NARROWED = "__uint_as_float((__float_as_uint({}) + 0x1000) & ~0x1fffu)"


def bound(code: Code, at: int) -> Iterator[Change]:
    sign = code.operator(at)
    if sign in _OFF_BY_ONE and code.is_comparison(at):
        yield at, at + len(sign) - 1, _OFF_BY_ONE[sign]


def guard(code: Code, at: int) -> Iterator[Change]:
    if code.reads(at, "if", "(") and (closer := code.closer(at + 1)) is not None:
        body = code.text(closer + 1 + (code.text(closer + 1) == "{"))
        yield at + 2, closer - 1, "false" if body in ("return", "continue", "break") else "true"


def index(code: Code, at: int) -> Iterator[Change]:
    if code.text(at) in _OTHER_INDEX:
        yield at, at, _OTHER_INDEX[code.text(at)]
    elif code.text(at) == "[" and code.is_binary(at) and (closer := code.closer(at)) is not None:
        name = at - 1
        while code.text(name) == "]":
            openers = (each for each in range(name, 0, -1) if code.text(each) == "[")
            name = next((each for each in openers if code.closer(each) == name), name) - 1
        if closer > at + 1 and not code.is_declared(name):
            inner = code.written(at + 1, closer - 1)
            yield at + 1, closer - 1, f"({inner}) + 1" if re.search("[<>?&|^]", inner) else f"{inner} + 1"
    elif code.operator(at) in ("+", "-") and code.is_binary(at) and code.text(at + 1) == "1":
        yield at + 1, at + 1, "0"


def stride(code: Code, at: int) -> Iterator[Change]:
    last = code.operand_end(at + 1) if code.operator(at) == "*" and code.is_binary(at) else None
    if last is None or code.text(last + 1) == "=" or code.text(at - 1) in (*REAL_TYPES, "T", "const"):
        return
    before = [code.text(each) for each in range(code.statement_start(at), at)]
    is_subscript = before.count("[") > before.count("]")
    if code.text(at + 1) != "const" and (is_subscript or any(map(_WHOLE_TYPES.fullmatch, before[:2]))):
        yield at + 1, last, "1"


def barrier(code: Code, at: int) -> Iterator[Change]:
    if (
        code.text(at) in _BARRIERS
        and code.text(at + 1) == "("
        and (closer := code.closer(at + 1)) is not None
    ):
        yield at, closer, "(void)0"


def initial_value(code: Code, at: int) -> Iterator[Change]:
    if code.text(at) == "-" and code.text(at + 1) in _LOWEST:
        yield at, at + 1, "0.0f"
    elif code.text(at - 1) in ("=", "{", ":", ",") and code.text(at + 1) in (";", ",", "}"):
        if _ZERO.fullmatch(code.text(at)) and (code.text(at - 1) != "=" or code.operator(at - 1)):
            yield at, at, "1" + code.text(at)[1:]
        elif _ONE.fullmatch(code.text(at)):
            yield at, at, "0" + code.text(at)[1:]


def accumulator(code: Code, at: int) -> Iterator[Change]:
    if code.text(at) == "double" and code.text(at + 1).isidentifier() and code.text(at + 2) == "=":
        yield at, at, "float"
    if update := code.running_value(at):
        last, name, value = update
        yield at, last, f"{name} = {_NARROWED.format(value)}"


def constant(code: Code, at: int) -> Iterator[Change]:
    """Leaves out epsilons and stand-ins for infinity, and a 1 that is no operand."""
    found = _REAL_NUMBER.fullmatch(code.text(at))
    is_operand = bool({code.text(at - 1), code.text(at + 1)} & set("+-*/"))
    if found and 1e-3 <= (value := float(found[1])) <= 1e4 and (value != 1 or is_operand):
        yield at, at, f"{round(value * 1.02, 9)}{found[2]}"


def arithmetic(code: Code, at: int) -> Iterator[Change]:
    sign = code.operator(at)
    if sign in _OTHER_ARITHMETIC and code.is_binary(at):
        yield at, at + len(sign) - 1, _OTHER_ARITHMETIC[sign]
    elif code.text(at) in _OTHER_FUNCTION and code.text(at + 1) == "(":
        yield at, at, _OTHER_FUNCTION[code.text(at)]


def atomic(code: Code, at: int) -> Iterator[Change]:
    if code.reads(at, "atomicAdd", "("):
        yield at, at, "[](auto* to, auto more) { auto old = *to; *to = old + more; return old; }"


def rounded_down(code: Code, at: int) -> Iterator[Change]:
    """`(count + tile - 1) / tile` loses its partial tile. This one applies to host code too."""
    last = code.operand_end(at + 1) or at + 1
    if code.operator(at) == "+" and code.reads(last + 1, "-", "1", ")", "/"):
        yield at + 1, last + 2, "0"


CHANGES: dict[str, Callable[[Code, int], Iterator[Change]]] = {
    "bound": bound, "guard": guard, "index": index, "stride": stride, "barrier": barrier,
    "initial-value": initial_value, "accumulator": accumulator, "arithmetic": arithmetic, "atomic": atomic,
    "grid": rounded_down, "constant": constant, "rounding": narrow.rounding, "scale": narrow.scale,
    "narrow-sum": narrow.narrow_sum,
}  # fmt: skip
IN_HEADERS = ("rounding", "scale")
"""Conversions tend to lie in a shared header. Most of its other code is some other kernel's."""
