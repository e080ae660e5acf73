"""All that goes into a script."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from warpcheck.execution.job import Replication
from warpcheck.inputs.call import Call
from warpcheck.model.finding import Finding
from warpcheck.report.export.kernel import Kernel
from warpcheck.report.export.source import Source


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
    replication: Replication | None
    writable: frozenset[str]
    """The arguments and weights that the kernel may change."""
