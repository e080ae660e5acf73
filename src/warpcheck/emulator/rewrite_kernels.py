"""Turns kernels, their launches and inline PTX into C++. See include/warpcheck/language.h."""

import re

from warpcheck.model.errors import Unsupported
from warpcheck.toolchain.lexer import Tokens


def rewrite_definitions(tokens: Tokens) -> None:
    """Wrap each kernel's body in a lambda to run later, so a launch passes arguments as a normal call."""
    for keyword in tokens.find("__global__"):
        if tokens.text(keyword - 1) in ("define", "ifdef", "ifndef"):
            continue
        opener = next((at for at in tokens.level(keyword) if tokens.text(at) in ("{", ";")), None)
        if opener is not None and tokens.text(opener) == ";":
            continue
        closer = None if opener is None else tokens.closer(opener)
        if opener is None or closer is None:
            raise Unsupported("a `__global__` function whose head or body is split across macros")
        bound = _launch_bounds(tokens, tokens.statement_start(keyword), opener)
        tokens[opener].output = f"{{ warpcheck::stage(warpcheck::launch_bound({bound}), [=]() mutable {{"
        tokens[closer].output = "}); }"


def rewrite_launches(tokens: Tokens) -> None:
    for start in tokens.find("<", "<", "<"):
        if tokens.text(start - 1) == "operator":
            continue
        end = next((at for at in tokens.level(start) if tokens.reads(at, ">", ">", ">", "(")), None)
        closer = None if end is None else tokens.closer(end + 3)
        if end is None or closer is None:
            raise Unsupported("a `<<<...>>>` launch that is split across macros")
        tokens[closer].output += f", warpcheck::launch_staged({tokens.spelled(start + 3, end)})"
        tokens.replace(start, end + 3)


def rewrite_assembly(tokens: Tokens) -> None:
    """PTX ends the case only if a thread reaches it."""
    for start, token in enumerate(tokens):
        if token.text not in ("asm", "__asm", "__asm__"):
            continue
        opener = start + 1 + (tokens.text(start + 1) in ("volatile", "__volatile__"))
        closer = tokens.closer(opener) if tokens.text(opener) == "(" else None
        if closer is None or tokens.text(opener + 1) == '""':
            continue
        instruction = re.search(r"(?<![\\.\w])[a-z][\w.]+", tokens.spelled(opener, closer))
        feature = f"inline PTX (`{instruction[0]}`)" if instruction else "inline PTX"
        tokens.replace(start, closer + 1, f'warpcheck::unsupported("{feature}")')


def _launch_bounds(tokens: Tokens, start: int, stop: int) -> str:
    for at in range(start, stop):
        if tokens.reads(at, "__launch_bounds__", "(") and (closer := tokens.closer(at + 1)):
            return tokens.spelled(at + 2, closer)
    return ""
