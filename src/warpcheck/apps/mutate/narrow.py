"""Changes that show only in float16 and bfloat16."""

import re
from collections.abc import Iterator

from warpcheck.apps.mutate.code import Change, Code
from warpcheck.toolchain.lexer import masked

_FORMATS = {
    **dict.fromkeys(["half", "__half", "nv_half", "Half"], "half"),
    **dict.fromkeys(["nv_bfloat16", "__nv_bfloat16", "BFloat16"], "bfloat16"),
}
_ELEMENT = re.compile(r"T|(scalar|input|output|elem|data)_t|[dD][tT]ype|Element")
_MENTION = re.compile(r"cuda_(fp|bf)16|__half|bfloat16|BFloat16|\bk?Half\b|_HALF\b")
_INTRINSIC = re.compile(r"__(float|floats|float2)2(half|bfloat16)(2?)(?:_rn)?")
_BEFORE_A_POINTERS_NAME = ("*", "const", "__restrict__", "__restrict")

_KEPT_BITS = {"half": "0xffffe000u", "bfloat16": "0xffff0000u"}
# Five roundoffs. A right kernel that rounds its scale to 16 bits is off by up to one.
_FACTORS = {"half": "1.0025f", "bfloat16": "1.02f"}
_TRUNCATED = "__uint_as_float(__float_as_uint({value}) & {number})"
_SCALED = "({value}) * {number}"
# bfloat16 cannot hold 257.
_BY_FORMAT = "(float({type}(257.0f)) == 257.0f ? {half} : {bfloat16})"
_IF_16_BITS = "[](auto v) {{ if constexpr (sizeof({type}) == 2) return {changed}; else return v; }}({value})"


def mentions_16_bits(source: str) -> bool:
    return bool(_MENTION.search(masked(source)))


def rounding(code: Code, at: int) -> Iterator[Change]:
    found = _INTRINSIC.fullmatch(code.text(at))
    if found and not found[3]:
        yield at, at, f"__float2{found[2]}_rz"
    else:
        yield from _converted(code, at, _TRUNCATED, _KEPT_BITS)


def scale(code: Code, at: int) -> Iterator[Change]:
    return _converted(code, at, _SCALED, _FACTORS)


def narrow_sum(code: Code, at: int) -> Iterator[Change]:
    if (update := code.running_value(at)) is None:
        return
    last, name, value = update
    start = max(each for each in code.find("__global__") + code.find("__device__") if each < at)
    pointers = (each for each in range(start, at) if code.text(each + 1) in ("*", ",", ">"))
    element = next((code.text(each) for each in pointers if _is_narrow(code, each)), None)
    if element in ("Half", "BFloat16"):
        yield at, last, f"{name} = c10::{element}({value})"
    elif element in _FORMATS:
        yield at, last, f"{name} = __{_FORMATS[element]}2float(__float2{_FORMATS[element]}({value}))"
    elif element:
        yield at, last, f"{name} = {element}({value})"


def _converted(code: Code, at: int, formula: str, numbers: dict[str, str]) -> Iterator[Change]:
    """Puts what is converted to 16 bits here through `formula`, with the number for that format."""
    if (found := _conversion(code, at)) is None:
        return
    element, first, last = found
    value = code.written(first, last)
    if not re.search(r"\b[A-Za-z_]", value):  # Literals are mostly exact.
        return
    if element not in _FORMATS and element not in numbers:
        changed = formula.format(value="float(v)", number=_BY_FORMAT.format(type=element, **numbers))
        yield first, last, _IF_16_BITS.format(type=element, changed=changed, value=value)
        return
    number = numbers[_FORMATS.get(element, element)]
    if code.text(at).startswith("__float22"):
        x, y = (formula.format(value=f"v.{lane}", number=number) for lane in "xy")
        yield first, last, f"[](float2 v) {{ return float2{{{x}, {y}}}; }}({value})"
    elif code.text(at).startswith("__floats2"):
        comma = next((each for each in code.level(first) if code.text(each) == ","), last)
        lanes = (code.written(first, comma - 1), code.written(comma + 1, last))
        yield first, last, ", ".join(formula.format(value=lane, number=number) for lane in lanes)
    else:
        changed = formula.format(value=value, number=number)
        yield first, last, f"({changed})" if code.text(first - 1) == ")" else changed


def _conversion(code: Code, at: int) -> tuple[str, int, int] | None:
    """The type that is converted to, and the first and last token of the value."""
    intrinsic = _INTRINSIC.fullmatch(code.text(at))
    if not intrinsic and not _is_narrow(code, at):
        return _store(code, at)
    element = intrinsic[2] if intrinsic else code.text(at)
    before = at - 3 if code.text(at - 1) == "::" else at - 1
    is_bracketed = code.text(before) == "(" and code.text(at + 1) == ")" and not code.is_binary(before)
    if is_bracketed and (last := code.operand_end(at + 2)):
        return element, at + 2, last
    opener = at + 1 + (is_bracketed or code.reads(before - 1, "static_cast", "<"))
    closer = code.closer(opener) if code.text(opener) == "(" else None
    return (element, opener + 1, closer - 1) if closer else None


def _store(code: Code, at: int) -> tuple[str, int, int] | None:
    """`out[i] = value` converts, unless the value is a copy or a conversion."""
    if code.text(at + 1) != "[" or (found := code.assignment(at)) is None or found[1] != "=":
        return None
    first, last = found[0] + 2, found[2]
    if code.operand_end(first) == last and not code.is_real(first):
        return None
    if any(_conversion(code, each) for each in range(first, last)):
        return None
    for name in reversed([each for each in code.find(code.text(at)) if each < at]):
        element = name - 1
        while code.text(element) in _BEFORE_A_POINTERS_NAME:
            element -= 1
        if element < name - 1 and code.text(element).isidentifier():
            return (code.text(element), first, last) if _is_narrow(code, element) else None
    return None


def _is_narrow(code: Code, at: int) -> bool:
    """`half` is also a name for a variable, and `T` for a length."""
    word = code.text(at)
    is_type = word in _FORMATS or (code.has_16_bits and bool(_ELEMENT.fullmatch(word)))
    return is_type and not any(code.find(declared, word) for declared in ("int", "int64_t", "float"))
