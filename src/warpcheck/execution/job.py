"""What a kernel worker is asked to do, and what it answers. It never sees an expected output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from warpcheck.inputs.call import Call
from warpcheck.model.observation import Conditions, Observation
from warpcheck.model.outcome import Symptom
from warpcheck.oracle.outputs import Outputs


class Unsendable:
    """Stands for an argument that cannot be sent, such as a lambda. The worker works it out."""


@dataclass(frozen=True)
class Replication:
    """Makes a huge case of a small one, by repeating it along an axis whose slices are independent."""

    size: int
    block: int
    axes: Mapping[str, int]
    """That axis in each argument and output that has it."""


@dataclass(frozen=True, kw_only=True)
class Job:
    call: Call
    earlier: Call | None = None
    conditions: Conditions = field(default_factory=Conditions)
    writable: frozenset[str] = frozenset()
    """The arguments and weights that the kernel may change."""
    fix_randomness: bool = False
    replication: Replication | None = None
    only_construct: bool = False
    """Build the module, to learn which weights both sides have, and call nothing."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    observation: Observation = field(default_factory=Observation)
    error: str | None = None
    """What the kernel raised."""
    symptom: Symptom | None = None
    """A fault that shows without the reference."""
    attempts: tuple[Outputs, ...] = ()
    """Each is a full set of outputs, and each must be right."""
    can_vary: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()
    """The reference's weights that the kernel has too."""
    notes: tuple[str, ...] = ()
    build_failed: bool = False
    draws: tuple[Any, ...] = ()
    seconds: float = 0.0
    configurations: int = 1
    uses_triton: bool = False
    has_compiled_code: bool = True
