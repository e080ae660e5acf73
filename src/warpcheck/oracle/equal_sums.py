"""Models sums of equal rows. They all round the same way, so a later sum adds their errors up."""

from typing import Any

import torch

from warpcheck.oracle.nudge import Nudge, Thorough
from warpcheck.oracle.outputs import is_inexact
from warpcheck.oracle.rounding import Rounding
from warpcheck.oracle.sums import terms_added
from warpcheck.oracle.trace import tensors_in

_SUMS = frozenset({
    "sum", "mean", "var", "std", "var_mean", "std_mean", "linalg_vector_norm", "mm", "bmm", "addmm",
    "baddbmm", "mv", "convolution",
})  # fmt: skip


class EqualSums(Rounding):
    """A reference run in which each sum that equals its neighbour gets a serial sum's worst error."""

    def __init__(self, unit: float, longest: int, turn: int) -> None:
        """Terms past `longest` are not counted. With a `turn` of -1, the error's sign alternates."""
        super().__init__(Nudge(0, 0, Thorough(unit=unit)))
        self._longest, self._turn = longest, turn
        self.drifted = 0

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._run(func, name, args, kwargs)
        for sums in filter(is_inexact, tensors_in(result) if name in _SUMS else ()):
            self._drift(sums, name, args)
        return result

    def _drift(self, sums: torch.Tensor, name: str, args: tuple[Any, ...]) -> None:
        equal = torch.zeros_like(sums, dtype=torch.bool)
        for axis in (axis for axis, size in enumerate(sums.shape) if size > 1):
            equal |= (sums == sums.roll(1, axis)) | (sums == sums.roll(-1, axis))
        # A sum that is an integer, such as a count, is exact.
        equal &= (sums.abs() if sums.is_complex() else sums).frac() != 0
        # Neighbours can be equal by chance, so require that most of them are.
        if 2 * int(equal.sum()) > sums.numel():
            drift = min(terms_added(name, args, sums), self._longest) * self._about.unit / 2
            sums.addcmul_(sums, equal, value=drift * self._turn**self.drifted)
            self.drifted += 1
