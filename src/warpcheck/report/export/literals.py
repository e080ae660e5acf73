"""Values as Python source. Tensors that are too long to print go into a file of raw bytes."""

import math
import sys
import textwrap
from contextlib import suppress
from operator import attrgetter
from typing import Any

import torch

from warpcheck.execution.workers.transport import raw_bytes
from warpcheck.inputs.tensors import is_float8, repeated_block
from warpcheck.model.errors import WarpcheckError

_MOST_PRINTED_IN_ONE, _MOST_PRINTED = 600, 1500
_WIDTH = 96


def block(opening: str, lines: list[str], closing: str = "") -> str:
    indented = [textwrap.indent(line, "    ") for line in lines]
    return "\n".join([opening, *indented, *[closing] * bool(closing)])


def import_path(thing: Any) -> tuple[str, str] | None:
    """The shortest module and the name in it that give `thing`, if it can be imported at all."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return None
    parts = module.split(".")
    for place in (".".join(parts[: end + 1]) for end in range(len(parts))):
        found = sys.modules.get(place)
        # A file that warpcheck ran itself has no spec, and a name that no script could import.
        if found is not None and found.__spec__ is not None:
            for path in dict.fromkeys([name.rpartition(".")[2], name]):
                with suppress(AttributeError):
                    if attrgetter(path)(found) is thing:
                        return place, path
    return None


class Literals:
    def __init__(self) -> None:
        self.data = bytearray()
        self.imports: set[str] = set()
        self.needs_names = False
        self._printed = 0

    def value(self, value: Any, name: str) -> str:
        if isinstance(value, torch.Tensor):
            return f"{self.tensor(value)}.to(device)"
        if isinstance(value, float):
            return self._number(value, 17)
        if value is None or type(value) in (bool, int, complex, str, bytes, range, torch.dtype, torch.Size):
            return repr(value)
        if type(value) is dict:
            items = ", ".join(f"{self.value(k, name)}: {self.value(v, name)}" for k, v in value.items())
            return f"{{{items}}}"
        if type(value) in (tuple, list):
            items = ", ".join(self.value(item, name) for item in value)
            return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
        if (path := import_path(value)) is not None:
            self.imports.add(f"import {path[0]}")
            return ".".join(path)
        raise WarpcheckError(
            f"{name} is a {type(value).__name__}, which a script can neither print nor import"
        )

    def class_name(self, kind: type) -> str:
        """One that cannot be imported is the target's file's, whose globals the script keeps in `names`."""
        if import_path(kind) is not None:
            return self.value(kind, kind.__name__)
        self.needs_names = True
        outermost, dot, inner = kind.__qualname__.partition(".")
        return f"names[{outermost!r}]{dot}{inner}"

    def tensor(self, tensor: torch.Tensor, digits: int | None = None) -> str:
        """On the CPU and contiguous. Exact, unless `digits` are given."""
        tensor, shape = tensor.detach().contiguous(), tuple(tensor.shape)
        if (block_of_noise := repeated_block(tensor)) is not None:
            count, repeats = tensor.numel(), math.ceil(tensor.numel() / len(block_of_noise))
            return f"{self.tensor(block_of_noise, digits)}.repeat({repeats})[:{count}].reshape({shape})"
        tensor = tensor.cpu()
        if tensor.is_complex():
            return f"torch.view_as_complex({self.tensor(torch.view_as_real(tensor.resolve_conj()), digits)})"
        if is_float8(tensor.dtype):
            return f"{self.tensor(tensor.float())}.to({tensor.dtype})"
        flat = tensor.flatten()
        if not len(flat):
            return f"torch.empty({shape}, dtype={tensor.dtype})"
        if bytes(raw_bytes(flat)) == bytes(raw_bytes(flat[:1])) * len(flat):
            return f"torch.full({shape}, {self._numbers(flat[:1], digits)}, dtype={tensor.dtype})"
        if len(flat) > min(_MOST_PRINTED_IN_ONE, _MOST_PRINTED - self._printed):
            start = len(self.data)
            self.data += bytes(raw_bytes(flat))
            return f"stored({start}, {len(self.data)}, {tensor.dtype}).reshape({shape})"
        self._printed += len(flat)
        numbers = self._numbers(flat, digits)
        if len(numbers) > 40:
            numbers = block("", [textwrap.fill(numbers, _WIDTH, break_on_hyphens=False)]) + "\n"
        return f"torch.tensor([{numbers}], dtype={tensor.dtype})" + f".reshape({shape})" * (len(shape) != 1)

    def _numbers(self, flat: torch.Tensor, digits: int | None) -> str:
        values = flat.tolist()
        if not flat.is_floating_point():
            return ", ".join(map(repr, values))

        def is_exact(count: int) -> bool:
            again = torch.tensor([float(f"{value:.{count}g}") for value in values], dtype=flat.dtype)
            return bool(((again == flat) | flat.isnan()).all())

        digits = digits or next(count for count in (3, 5, 7, 9, 17) if is_exact(count))
        return ", ".join(self._number(value, digits) for value in values)

    def _number(self, value: float, digits: int) -> str:
        text = repr(float(f"{value:.{digits}g}"))
        if text.lstrip("-") in ("inf", "nan"):
            self.imports.add("from math import inf, nan")
        return text
