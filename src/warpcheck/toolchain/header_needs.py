"""Guesses which of torch's headers a source needs, since reading them takes most of a build's time.

Too few headers must give a compile error, never different code. So a source keeps the usual set if it tests
which macros are defined, or includes a header that we do not know.
"""

import re

from warpcheck.toolchain.lexer import directives, masked

_LEADING_INCLUDES = re.compile(r"(?:\s*#\s*(?:include|line)\b[^\n]*)*")
_ALL_OF_TORCH = re.compile(
    r"\b(py|pybind11|nn|autograd|fft|special|linalg|nested|jit|python)\s*(::|;)"
    r"|\b(PYBIND11_(?!MODULE\b)|TORCH_LIBRARY|Py[A-Z_]|parallel_for\b|manual_seed\b)|torch/(torch|all|python)\.h"
)
_BEYOND_BASICS = re.compile(r"\b(at|c10|torch|std)\b|\b(C10|TORCH|AT|CUDA_KERNEL)_|\b(__)?half\b|bfloat")
# A macro that starts with `_` may configure a system header, so the order of includes would matter.
# The C++ library's headers are those with no suffix.
_KNOWN_DIRECTIVE = re.compile(
    r"\s*#\s*(?:(?:line|pragma)\b|(?:define|undef)\s+[A-Za-z]|include\s*<(?:\w+|torch/extension\.h"
    r"|(?:cuda|cuda_runtime|math_constants|assert|float|limits|math|stdint|stdio|stdlib)\.h)>)"
)


def torch_header(text: str) -> str | None:
    """The largest header that the source starts with. A larger one would hide a missing include."""
    leading = _LEADING_INCLUDES.match(masked(text))
    names = re.findall(r'[<"](torch/\w+\.h)[>"]', text[: leading.end()] if leading else "")
    if "torch/extension.h" in names or "torch/torch.h" in names:
        return "torch/extension.h"
    return "torch/types.h" if "torch/types.h" in names else None


def needs_all_of_torch(text: str) -> bool:
    return bool(_ALL_OF_TORCH.search(masked(text)))


def only_lists_functions(text: str) -> bool:
    """Whether the source's one block is its module, as in most that `load_inline` writes."""
    code = masked(text)
    # `using namespace` can make a name ambiguous, but only among all of torch's names.
    is_plain = code.count("{") == 1 and not re.search(r"\b(using|define)\b", code)
    return is_plain and "PYBIND11_MODULE" in code and _has_known_directives(text)


def basics_may_do(device_half: str) -> bool:
    return not _BEYOND_BASICS.search(masked(device_half)) and _has_known_directives(device_half)


def needs_complex(text: str) -> bool:
    return bool(re.search(r"\bcomplex\b|_COMPLEX", masked(text)))


def _has_known_directives(text: str) -> bool:
    return all(_KNOWN_DIRECTIVE.match(line[0]) for line in directives(text))
