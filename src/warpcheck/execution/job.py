"""What a kernel worker is asked to do, and what it answers. It never sees an expected output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from warpcheck.inputs.tensors import Call
from warpcheck.model.observation import Observation
from warpcheck.model.program import Program
from warpcheck.model.trace import Atlas, Trace
from warpcheck.model.trial import Symptom, Traits
from warpcheck.oracle.outputs import Outputs
from warpcheck.oracle.reference import Weights


class Unsendable:
    """Stands for an argument that cannot be sent, such as a lambda. The worker works it out."""


class Seen(Exception):
    """Ends a job early with a fault that needs no reference to see."""

    def __init__(self, symptom: Symptom) -> None:
        super().__init__(symptom.message)
        self.symptom = symptom


@dataclass(frozen=True)
class Replication:
    """Makes a huge case of a small pattern, by repeating that along an axis whose slices are independent."""

    size: int
    pattern: int
    axes: Mapping[str, int]
    """That axis in each argument and output that has it."""


UNREPEATED = Replication(1, 1, {})
"""For a case that is its own pattern."""


@dataclass(frozen=True)
class Repeated:
    """A tensor of this shape, which repeats `pattern` along `axis`. A flat pattern fills it in order."""

    pattern: torch.Tensor
    axis: int
    shape: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Job:
    program: Program
    calls: Mapping[str, Call]
    """By the key of each case in the program."""
    writable: frozenset[str] = frozenset()
    """The arguments and weights that the kernel may change."""
    results_in_place: frozenset[str] = frozenset()
    """The arguments whose values after a call count as outputs."""
    buffers: frozenset[str] = frozenset()
    """The reference's names of the buffers that count so too."""
    states: Mapping[int, Outputs] = field(default_factory=dict)
    """What those hold before the step at each place."""
    optional_gradients: frozenset[str] = frozenset()
    casts_outputs: bool = False
    has_reference: bool = True
    """With none, `results_in_place` are those that may be, and the worker draws upstream gradients."""
    fix_randomness: bool = False
    replication: Replication | None = None
    is_sampled: bool = False
    hands_back_memory: bool = False
    """Whether other checks wait for the device's memory. A worker that cannot free its share is replaced."""
    most_launches: int | None = None
    """Of a sampled job. Host code that goes beyond them is in an endless loop."""


@dataclass(frozen=True)
class Answer:
    step: int
    """The place of its `Judge` in the program."""
    outputs: Outputs
    draws: tuple[Any, ...] = ()
    known: Outputs = field(default_factory=dict)
    """Of a sampled job: the elements that hold the kernel's values."""
    aliases: frozenset[tuple[str, str]] = frozenset()
    """Each output that lies in an argument's memory, with that argument."""
    pieces: tuple[Outputs, ...] = ()
    """The results of the calls that a property relates to this one."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    observation: Observation = field(default_factory=Observation)
    error: str | None = None
    """What the kernel raised."""
    symptom: Symptom | None = None
    """A fault that shows without the reference."""
    answers: tuple[Answer, ...] = ()
    """Each must be right."""
    weights: Weights = field(default_factory=Weights)
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    traits: Traits = field(default_factory=Traits)
    worker: int | None = None
    holds_memory: bool = False
    """Of a job that hands back memory: the kernel may have kept a large part."""
    trace: Trace = field(default_factory=Trace)
    atlas: Atlas = field(default_factory=Atlas)
    """What this worker has not sent before."""
    store: tuple[str, ...] = ()
    """The line that wrote the watched element, and then those that called it."""
