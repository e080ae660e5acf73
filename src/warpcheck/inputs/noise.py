"""Random numbers that come out the same on every machine.

Only the raw stream of a numpy bit generator is guaranteed, so everything here is built from it with
exactly rounded arithmetic: no exp, no log, no library distribution.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Larger tensors repeat a block. Its length is prime, so the repeats line up with no axis.
BLOCK = 1_048_573


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


class Noise:
    def __init__(self, shape: tuple[int, ...], *seed: object) -> None:
        self.shape = shape
        self._bits = np.random.Philox(key=derive_seed(*seed))
        self._count = min(math.prod(shape), BLOCK)

    def uniform(self) -> Array:
        """Strictly between 0 and 1."""
        return self._spread(((self._bits.random_raw(self._count) >> np.uint64(12)) + 0.5) * 2.0**-52)

    def normal(self) -> Array:
        """Nearly normal, as the sum of six uniforms, with mean 0 and variance 1."""
        words = self._bits.random_raw(3 * self._count).view(np.uint32).reshape(6, self._count)
        return self._spread((words.sum(axis=0, dtype=np.int64) * 2.0**-32 - 3) * math.sqrt(2))

    def whole(self, low: int, high: int) -> Array:
        """Whole numbers from `low` up to, but not including, `high`."""
        return np.floor(self.uniform() * (high - low)) + low

    def powers_of_two(self, low: int, high: int) -> Array:
        return np.ldexp(1.0, self.whole(low, high + 1).astype(np.int32))

    def one(self, below: int) -> int:
        return int(self._bits.random_raw()) % below

    def full(self, value: float) -> Array:
        return np.full(self.shape, value, dtype=np.float64)

    def _spread(self, block: Array) -> Array:
        return block.reshape(self.shape) if block.size < BLOCK else np.resize(block, self.shape)
