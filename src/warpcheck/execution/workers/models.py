"""Builds the kernel's module in the worker, and gives it the reference's weights."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import nn

from warpcheck.execution.tracing.python import tracing
from warpcheck.execution.workers.operators import CustomOperators
from warpcheck.formats.base import Subject, spaces_of
from warpcheck.formats.load import load_kernel, load_subjects
from warpcheck.inputs.matching import Matching, fresh_memory, match_weights
from warpcheck.inputs.modules import instantiate, named_weights
from warpcheck.inputs.tensors import Call
from warpcheck.model.address import Address
from warpcheck.model.case import Case
from warpcheck.model.formulas import evaluate
from warpcheck.model.parts import Choice, Tensor
from warpcheck.model.space import Rules


@dataclass(frozen=True)
class Instance:
    """One instance of the kernel, and how its weights answer to the reference's."""

    model: Callable[..., Any]
    matching: Matching = field(default_factory=Matching)
    trainable: tuple[nn.Parameter, ...] = ()
    """Its parameters that its constructor did not freeze."""
    trained: Mapping[str, torch.Size] = field(default_factory=dict)
    """The shapes of the reference's such parameters, where the kernel has them too."""
    modes: tuple[tuple[nn.Module, bool], ...] = ()
    """Whether each of its parts was built in training mode, the outer ones first."""

    def set_mode(self, *, evaluating: bool) -> None:
        for part, was_training in self.modes[: 1 if evaluating else None]:
            if part.training != (was_training and not evaluating):
                part.train(not part.training)

    def parameters(self) -> dict[str, torch.Tensor]:
        """By the reference's names."""
        theirs = named_weights(self.model)
        found = {name: theirs.get(own[0]) for name, own in self.matching.pairs.items()}
        return {name: weight for name, weight in found.items() if isinstance(weight, nn.Parameter)}

    def buffers(self, names: Iterable[str]) -> dict[str, torch.Tensor]:
        """By the reference's names."""
        own = {name: self.matching.pairs[name][0] for name in names if name in self.matching.pairs}
        theirs = named_weights(self.model) if own else {}
        return {name: theirs[each] for name, each in own.items() if each in theirs}

    def leaves(self) -> dict[str, torch.Tensor]:
        """One for each weight that the reference trains. Where the kernel does not, its gradient is zeros."""
        own = {name: weight for name, weight in self.parameters().items() if weight.requires_grad}
        return {
            name: own[name] if name in own else torch.zeros(shape, requires_grad=True)
            for name, shape in self.trained.items()
        }


class Models:
    def __init__(self, address: Address) -> None:
        self._address = address
        self.operators = CustomOperators()
        self._reference, self._kernel = load_kernel(address)
        self._matched: dict[str, tuple[Matching, dict[str, torch.Tensor]]] = {}

    def build(self, call: Call) -> Instance:
        """On the CPU, with the reference's initial weights."""
        init = call.init or self._rules(call.case).init_arguments(call.case)
        with fresh_memory("junk"), tracing():
            kernel = instantiate(self._kernel, *init)
        if not isinstance(kernel, nn.Module):
            return Instance(kernel)
        key = repr(init)
        if key not in self._matched:
            with fresh_memory("zero"):
                reference = instantiate(self._reference, *init)
            newest = dict(list(self._matched.items())[-1:])
            self._matched = newest | {key: (match_weights(reference, kernel), named_weights(reference))}
        matching, initial = self._matched[key]
        give_weights(kernel, matching, initial, in_place=True)
        trainable = tuple(weight for weight in kernel.parameters() if weight.requires_grad)
        trained = {
            name: weight.shape
            for name, weight in initial.items()
            if isinstance(weight, nn.Parameter) and weight.requires_grad and name in matching.pairs
        }
        return Instance(
            kernel, matching, trainable, trained, tuple((part, part.training) for part in kernel.modules())
        )

    def argument(self, case: Case, name: str) -> Any:
        """An argument that could not be sent."""
        rules = self._rules(case)
        part, known = rules.inputs[name], rules.known(case.dims, case.choices)
        assert not isinstance(part, Tensor)
        return known[name] if isinstance(part, Choice) else evaluate(part, known)

    @cached_property
    def _subject(self) -> Subject:
        return load_subjects(self._address)[0]

    def _rules(self, case: Case) -> Rules:
        return Rules(spaces_of(self._subject)[case.variant])


def give_weights(
    kernel: Callable[..., Any], matching: Matching, weights: Mapping[str, torch.Tensor], *, in_place: bool
) -> None:
    if not isinstance(kernel, nn.Module) or not weights:
        return
    theirs = named_weights(kernel)
    wanted = {
        own: value.detach().reshape(theirs[own].shape)
        for name, value in weights.items()
        for own in matching.pairs.get(name, ())
        if own in theirs
    }
    if not in_place:
        # Through the module's own loading, so that its hooks run. They may expect a whole checkpoint.
        checkpoint = kernel.state_dict()
        checkpoint.update({name: wanted.pop(name) for name in checkpoint.keys() & wanted.keys()})
        kernel.load_state_dict(checkpoint, strict=False)
    with torch.no_grad():
        for name, value in wanted.items():
            if theirs[name].is_contiguous() or 0 not in theirs[name].stride():
                theirs[name].copy_(value)
