"""Gives a reference and a kernel the same random numbers, whatever their dtypes and devices."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

Draw = tuple[str, int]
"""A distribution, and how many numbers were taken from it."""

_DISTRIBUTIONS = {
    "rand": "uniform", "rand_like": "uniform", "uniform_": "uniform",
    "randn": "normal", "randn_like": "normal", "normal_": "normal", "normal": "normal",
    "randint": "integers", "randint_like": "integers", "random_": "integers",
    "bernoulli": "bernoulli", "bernoulli_": "bernoulli",
    **{name: name for name in ("randperm", "multinomial", "poisson", "exponential_", "log_normal_")},
    **{name: name for name in ("cauchy_", "geometric_", "gumbel_softmax", "_standard_gamma")},
}  # fmt: skip
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d")


@contextmanager
def fixed_randomness(seed: int) -> Iterator[list[Draw]]:
    """Inside, each of torch's random functions draws in float32 on the CPU, from `seed` and its turn.

    Two runs got the same numbers if the lists that this yields end up equal.
    """
    mode = _FixedRandomness(seed)
    with torch.random.fork_rng(devices=[]), mode:
        # Covers random calls inside torch's own functions, which the mode does not see.
        torch.default_generator.manual_seed(seed)
        yield mode.draws


def draws_random_numbers(call: Callable[[], object]) -> bool:
    """Run `call`, and say whether it used torch's random generators."""
    before = _states()
    call()
    return any(not torch.equal(old, new) for old, new in zip(before, _states(), strict=False))


def _states() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


class _FixedRandomness(TorchFunctionMode):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self.draws: list[Draw] = []

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name not in _DISTRIBUTIONS and name not in _DROPOUTS:
            return func(*args, **kwargs)
        if name in _DROPOUTS:
            return self._dropout(func, args, kwargs)
        # The real call checks the arguments, and gives a result of the right dtype, device and layout.
        result = func(*args, **kwargs)
        if not result.numel():
            return result
        for option in ("generator", "out", "pin_memory", "memory_format"):
            kwargs.pop(option, None)
        from_nothing = not any(isinstance(arg, torch.Tensor) for arg in (*args, *kwargs.values()))
        if from_nothing or name.endswith("_like"):
            kwargs.update(device="cpu", dtype=_plain_dtype(result.dtype))
        self._start(_DISTRIBUTIONS[name], result.numel())
        drawn = func(*map(_plain, args), **{key: _plain(value) for key, value in kwargs.items()})
        if name == "gumbel_softmax":
            return drawn.to(result)
        result.detach().copy_(drawn)
        return result

    def _dropout(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.Tensor:
        given = args[0] if args else kwargs.pop("input")
        before = self._start("dropout", given.numel())
        mask = func(torch.ones(given.shape, dtype=torch.float32, device="cpu"), *args[1:], **kwargs)
        if torch.equal(before, torch.get_rng_state()):
            self.draws.pop()
            return given
        return given.mul_(mask.to(given)) if kwargs.get("inplace") else given * mask.to(given)

    def _start(self, distribution: str, count: int) -> torch.Tensor:
        # The CPU generator keeps 32 bits of a seed.
        torch.default_generator.manual_seed((self._seed + 0x9E3779B9 * (len(self.draws) + 1)) % 2**32)
        self.draws.append((distribution, count))
        return torch.get_rng_state()


def _plain_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point else torch.complex64 if dtype.is_complex else dtype


def _plain(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.to("cpu", _plain_dtype(value.dtype), copy=True, memory_format=torch.contiguous_format)
