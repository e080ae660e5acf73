"""Tiny random changes to a reference's inputs, which show how sensitive each output is to rounding."""

from typing import Any

import torch

from warpcheck.oracle.outputs import is_inexact

# Fast-math versions of these, and their usual spellings with exp, err by a few units in the last place
# of 1, however small the result is.
_ABSOLUTE_ERROR = frozenset({
    "sin", "cos", "tan", "tanh", "erf", "log", "log2", "log10", "log1p", "expm1", "softplus", "log_sigmoid",
    "logsigmoid", "elu", "selu", "celu", "asinh", "sinh", "atanh", "logsumexp", "log_softmax",
    "cross_entropy", "binary_cross_entropy", "binary_cross_entropy_with_logits",
})  # fmt: skip
# These are their input times such a function.
_INPUT_TIMES_ERROR = frozenset({"gelu", "mish", "hardswish"})
_OFF_ZERO = 1e-30


class Nudge:
    """One random change. With the opposite `size` and the same seed, it is the opposite change.

    A `thorough` one also moves exact zeros, which breaks their ties and reaches the outputs that an FFT
    smears them over, and it moves the results of approximated functions. An `inward` one never raises a
    magnitude, for references that reject a gate above 1.
    """

    def __init__(self, size: float, seed: int, *, thorough: bool = False, inward: bool = False) -> None:
        self.size = size
        self.seed = seed
        self.thorough = thorough
        self._inward = inward
        self._generators: dict[torch.device, torch.Generator] = {}

    def inward(self) -> "Nudge":
        return Nudge(self.size, self.seed + (self.size < 0), inward=True)

    def moved(self, tensor: torch.Tensor) -> torch.Tensor:
        change = self._noise(tensor)
        if self._inward:
            return tensor * (1 - change.abs())
        if not self.thorough or not tensor.numel():
            return tensor * (1 + change)
        typical = tensor.abs().nan_to_num(0, 0, 0).square().mean().sqrt().clamp(min=_OFF_ZERO)
        return torch.where(tensor == 0, typical * change, tensor * (1 + change))

    def moved_result(self, function: str, arguments: tuple[Any, ...], result: Any) -> Any:
        if is_inexact(result) and function in _ABSOLUTE_ERROR:
            return result + self._noise(result)
        if is_inexact(result) and function in _INPUT_TIMES_ERROR and arguments:
            return result + arguments[0] * self._noise(result)
        return result

    def _noise(self, like: torch.Tensor) -> torch.Tensor:
        if like.device not in self._generators:
            self._generators[like.device] = torch.Generator(like.device).manual_seed(self.seed)
        generator = self._generators[like.device]
        # float32 noise is several times quicker to draw, and as good.
        kind = torch.complex64 if like.is_complex() else torch.float32
        noise = torch.empty(like.shape, dtype=kind, device=like.device)
        with torch._C.DisableTorchFunction():
            return noise.normal_(generator=generator).to(like.dtype) * self.size
