"""Finds the declarations and kernel launches in masked C++, by their offsets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from warpcheck.toolchain.lexer import CannotParse, closing

_BOUNDARY = re.compile(r"[][(){};]")
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)$")
_ATTRIBUTE = re.compile(r"\b(?:__launch_bounds__|__align__|__attribute__|alignas|decltype|__maxnreg__)\s*$")
_TEMPLATE = re.compile(r"\s*template\s*<")


@dataclass(frozen=True)
class Declaration:
    start: int
    end: int
    head: str
    """What comes before the parameters, initializer or body, less any template parameters."""
    is_function: bool
    is_template: bool
    body: int | None
    """Where a function's body opens."""


def declarations(code: str) -> Iterator[Declaration]:
    """Those at namespace level, in masked code without directives."""
    start = 0
    while match := _BOUNDARY.search(code, start):
        if match[0] == "}" or (match[0] == "{" and _SCOPE.match(code, start, match.start())):
            start = match.end()
        else:
            found = declaration_at(code, start)
            yield found
            start = found.end


def declaration_at(code: str, start: int) -> Declaration:
    position = head_start = _after_template_parameters(code, start)
    parameters = first_brace = None
    while match := _BOUNDARY.search(code, position):
        at, mark = match.start(), match[0]
        is_function = parameters is not None
        head = code[head_start : parameters or first_brace or at]
        if mark == ";" or (mark == "{" and is_function):
            body, end = (None, at + 1) if mark == ";" else (at, closing(code, at))
            return Declaration(start, end, head, is_function, head_start > start, body)
        if mark in ")]}":
            break
        if mark == "{":
            first_brace = first_brace or at
        elif mark == "(" and not (is_function or first_brace or _ATTRIBUTE.search(head)):
            initialized = "=" in head and not re.search(r"\boperator\b", head)
            parameters = None if initialized else at
        position = closing(code, at)
    raise CannotParse("a declaration does not end")


def _after_template_parameters(code: str, start: int) -> int:
    match = _TEMPLATE.match(code, start)
    if match is None:
        return start
    depth, position = 1, match.end()
    while depth and position < len(code):
        depth += (code[position] == "<") - (code[position] == ">")
        position = closing(code, position) if code[position] == "(" else position + 1
    return position


def callee_start(code: str, end: int) -> int:
    """Where the name before a `<<<` at `end` begins, as in `ns::kernel<T, 4>`."""
    position = len(code[:end].rstrip(" \t\n\\"))
    if code[position - 1] == ">":
        angles = parentheses = 0
        while position := position - 1:
            parentheses += (code[position] == ")") - (code[position] == "(")
            angles += 0 if parentheses else (code[position] == ">") - (code[position] == "<")
            if not angles:
                break
    # Matched backwards, so that the name ends exactly here.
    name = re.match(r"\s*\w+(?:\s*(?:::|##)\s*\w+)*(?:::)?", code[max(0, position - 400) : position][::-1])
    if name is None:
        raise CannotParse("a launch names its kernel by an expression")
    return position - name.end()
