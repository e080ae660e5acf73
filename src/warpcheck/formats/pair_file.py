"""The public way to use a pair file in a `Target` of one's own."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from warpcheck.formats.pair import Pair
from warpcheck.formats.running import project_root
from warpcheck.model.address import Address


def _located(file: str | PathLike[str]) -> Path:
    here = Path.cwd()
    places = [folder / file for folder in (project_root.get() or here, here, *here.parents)]
    return next((place for place in places if place.exists()), places[0])


class PairFile:
    """A `Model`/`ModelNew` file, or a reference's file and a kernel's, in any form that `check` reads.

    A relative path starts at the project's root, or else at the current folder or one above it.
    """

    def __init__(self, file: str | PathLike[str], kernel_file: str | PathLike[str] | None = None) -> None:
        path, kernel = _located(file), None if kernel_file is None else _located(kernel_file)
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
