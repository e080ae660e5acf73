"""Splits a CUDA source into a device half for nvcc and a host half for the C++ compiler.

Text is blanked, never moved, so both halves keep their line numbers. A wrong split fails to
compile, and nvcc then builds the whole source, as torch would.
"""

import re
from dataclasses import dataclass

from warpcheck.toolchain import lexer
from warpcheck.toolchain.declarations import Declaration, callee_start, declaration_at, declarations
from warpcheck.toolchain.keys import digest
from warpcheck.toolchain.lexer import CannotParse, closing

_INCLUDED = r'\s*#\s*include\s*[<"]'
_HOST_HEADER = re.compile(
    _INCLUDED + r"(torch/|pybind11/|Python\.h|c10/(cuda|core)/|ATen/(?!.*\.cuh|Acc|OpMath))"
)
_DEVICE_HEADER = re.compile(
    _INCLUDED + r"(.*\.cuh|cub/|cooperative_groups|cuda/|mma\.h|cuda_pipeline|curand_k)"
)
_DEVICE_NAMESPACE = re.compile(r"\bnamespace\b.*\b(cooperative_groups|nvcuda|wmma|cub)\b", re.DOTALL)
_HOST_TYPE = re.compile(r"\b(Tensor\w*|py|pybind11|autograd|indexing|nn|CUDAStream)\b")
_SHARED = re.compile(r"\b(constexpr|struct|class|union|enum|using|typedef|namespace|static_assert|concept)\b")
_NEEDS_NVCC = re.compile(
    r"\b(__CUDACC\w*|__NVCC__|__COUNTER__|__managed__|thrust|\w*PackedTensorAccessor\w*)\b"
)
_LAUNCH = re.compile(r"<<<(.*?)>>>(?=[\s\\]*\()", re.DOTALL)


@dataclass(frozen=True)
class Halves:
    host: str
    device: str
    kernels: frozenset[str]
    has_templates: bool


class _Half:
    """A copy of the source in which single places can be rewritten without shifting the others."""

    def __init__(self, text: str, directives: list[re.Match[str]]) -> None:
        self.cells = list(text)
        self._kept = {
            offset for match in directives if "pragma" not in match[0] for offset in range(*match.span())
        }

    def remove(self, start: int, end: int, *, directives: bool = False) -> None:
        for offset in range(start, end):
            if self.cells[offset] != "\n" and (directives or offset not in self._kept):
                self.cells[offset] = " "

    def replace(self, start: int, end: int, text: str) -> None:
        self.remove(start, end, directives=True)
        self.cells[start] = text


def split(text: str) -> Halves:
    """Raises `CannotParse` for a source that clearly cannot be split."""
    return _Splitter(text).halves()


class _Splitter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.masked = lexer.masked(text)
        if match := _NEEDS_NVCC.search(self.masked):
            raise CannotParse(f"the source uses {match[0]}")
        self.directives = lexer.directives(text)
        self.code = lexer.without_directives(text)
        self.host, self.device = _Half(text, self.directives), _Half(text, self.directives)
        self.on_device, self.on_host = self._spellings("__device__"), self._spellings("__host__")
        self.kernels: dict[str, bool] = {}

    def halves(self) -> Halves:
        self._rewrite_launches()
        for declaration in declarations(self.code):
            self._assign(declaration)
        for match in self.directives:
            for half, foreign in ((self.host, _DEVICE_HEADER), (self.device, _HOST_HEADER)):
                if foreign.match(self.text, *match.span()):
                    half.remove(*match.span(), directives=True)
        # The halves must link to each other, which nothing in an unnamed namespace can.
        for match in re.finditer(r"\bnamespace(?=\s*\{)", self.code):
            for half in (self.host, self.device):
                half.replace(*match.span(), f"inline namespace unnamed_{digest(self.text)[:8]}")
        host, device = "".join(self.host.cells), "".join(self.device.cells)
        return Halves(host, device, frozenset(self.kernels), any(self.kernels.values()))

    def _spellings(self, qualifier: str) -> re.Pattern[str]:
        """Matches the qualifier, and macros that stand for it."""
        names = [qualifier, "C10_HOST_DEVICE"]
        for name, body in lexer.macros(self.text):
            if not body.startswith("(") and set(re.findall(r"\w+", body)) & set(names):
                names.append(name)
        return re.compile(rf"\b(?:{'|'.join(names)})\b")

    def _assign(self, declaration: Declaration) -> None:
        span, head = (declaration.start, declaration.end), declaration.head
        whole = self.code[slice(*span)]
        if re.search(r"\b__global__\b", head):
            self._declare_kernel(declaration)
        elif self.on_device.search(head) and self.on_host.search(head):
            self._weaken_on_host(declaration)
        elif self.on_device.search(head) or re.search(r"\b__(constant|shared)__\b", head):
            if not (declaration.is_function and "constexpr" in head):
                self.host.remove(*span)
        elif _DEVICE_NAMESPACE.search(head):
            self.host.remove(*span)
        elif self.on_device.search(whole):
            self._drop_device_methods(declaration)
        elif _HOST_TYPE.search(whole) or not self._may_serve_device(declaration):
            self.device.remove(*span)

    @staticmethod
    def _may_serve_device(declaration: Declaration) -> bool:
        if declaration.is_function:
            return bool(re.search(r"\b(constexpr|typedef|static_assert)\b", declaration.head))
        return bool(_SHARED.search(declaration.head) or re.search(r"\bconst\b", declaration.head))

    def _declare_kernel(self, declaration: Declaration) -> None:
        name = re.search(r"(\w+)\s*(<.*>\s*)?$", declaration.head, re.DOTALL)
        if name is None or not declaration.is_function:
            raise CannotParse("a kernel's name cannot be found")
        signature_end = declaration.body or declaration.end
        for match in re.compile(r"\b(__global__|static|inline)\b").finditer(
            self.code, declaration.start, signature_end
        ):
            self.host.remove(*match.span())
            if match[0] != "__global__":
                self.device.remove(*match.span())
        if declaration.body is not None:
            self.kernels[name[1]] = declaration.is_template or self.kernels.get(name[1], False)
            self.host.remove(declaration.body, declaration.end)
            self.host.cells[declaration.body] = ";"

    def _weaken_on_host(self, declaration: Declaration) -> None:
        """Both halves define this function, so the host's copy is made a weak symbol."""
        if not declaration.is_template and not re.search("inline|static|extern", declaration.head, re.I):
            first = declaration.start + len(declaration.head) - len(declaration.head.lstrip())
            self.host.cells[first] = "__attribute__((weak)) " + self.host.cells[first]

    def _drop_device_methods(self, declaration: Declaration) -> None:
        if declaration.is_function:
            raise CannotParse("a host function holds device code")
        for match in self.on_device.finditer(self.code, declaration.start, declaration.end):
            start = max(self.code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
            method = declaration_at(self.code, start)
            if method.body and not self.on_host.search(method.head) and "constexpr" not in method.head:
                initializers = re.compile(r"\)\s*:(?!:)").search(self.code, match.end(), method.body)
                cut = initializers.end() - 1 if initializers else method.body
                self.host.remove(cut, method.end)
                self.host.cells[cut] = ";"

    def _rewrite_launches(self) -> None:
        """`k<<<c>>>(a)` becomes `(push(c) ? (void)0 : k(a))`, which is what nvcc makes of it."""
        for match in _LAUNCH.finditer(self.masked):
            start = callee_start(self.masked, match.start())
            end = closing(self.masked, self.masked.index("(", match.end()))
            configuration = " ".join(match[1].replace("\\\n", " ").split())
            if re.search(r'["#]', self.text[slice(*match.span())]):
                raise CannotParse("a launch configuration holds a string or a directive")
            for offset in range(*match.span()):
                if self.text[offset : offset + 2] != "\\\n":
                    self.host.remove(offset, offset + 1, directives=True)
            push = f"(__cudaPushCallConfiguration({configuration}) ? (void)0 : "
            self.host.cells[start] = push + self.host.cells[start]
            self.host.cells[end - 1] += ")"
