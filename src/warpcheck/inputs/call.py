"""The values that a case gives one call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from warpcheck.model.case import Case


@dataclass(frozen=True, kw_only=True)
class Call:
    case: Case
    init: tuple[list[Any], dict[str, Any]] | None
    """The constructor's arguments. None if they cannot be sent to the worker, which then computes them."""
    arguments: Mapping[str, Any]
    layouts: Mapping[str, str]
    """For each tensor argument."""
    weights: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """By the reference's names. The others keep the reference's initial values."""
    upstream: Mapping[str, torch.Tensor] = field(default_factory=dict)
    instance: int = 0
    """The calls of one program that have the same number can use the same module."""
