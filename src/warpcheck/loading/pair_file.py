"""The public way to use a pair file in a `Target` of one's own."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from warpcheck.core.address import Address
from warpcheck.loading.pair import Pair


class PairFile:
    """A `Model`/`ModelNew` file, or a reference's file and a kernel's, in any form that `check` reads."""

    def __init__(self, file: str | PathLike[str], kernel_file: str | PathLike[str] | None = None) -> None:
        path = Path(file).absolute()
        kernel = None if kernel_file is None else Path(kernel_file).absolute()
        self._pair = Pair(Address(root=path.parent, file=path, kernel_file=kernel))

    @property
    def reference(self) -> Callable[..., Any]:
        """`Model`."""
        return self._pair.reference

    @property
    def kernel(self) -> Callable[..., Any]:
        """`ModelNew`."""
        return self._pair.kernel

    def input(self, position: int) -> Callable[..., torch.Tensor]:
        """A `transform` that gives one input as `get_inputs` draws it, seeded by the option `draw`."""
        return self._pair.recipe.input(position)

    def argument(self, position: int) -> Callable[..., Any]:
        """A formula that gives one input that is neither a tensor nor plain data."""
        return self._pair.recipe.argument(position)

    def init(self) -> Callable[..., Any]:
        """An `init` that calls `get_init_inputs`."""
        return self._pair.recipe.init()
