"""All that goes into a script."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from warpcheck.core.finding import Finding
from warpcheck.probes.job import Call, Tiling
from warpcheck.search.export.kernel import Kernel
from warpcheck.search.export.source import Source


@dataclass(frozen=True)
class Expected:
    truth: torch.Tensor
    bound: torch.Tensor
    dtype: torch.dtype


@dataclass(frozen=True, kw_only=True)
class Scene:
    finding: Finding
    folder: Path
    source: Source
    kernel: Kernel
    call: Call
    earlier: Call | None
    expected: Mapping[str, Expected]
    """By label, such as `out[0]` or `grad(x)`."""
    tiling: Tiling | None
    writable: frozenset[str]
    """The arguments and weights that the kernel may change."""
