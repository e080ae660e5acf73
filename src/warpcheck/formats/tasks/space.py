"""A task's space. `generate_input` is read as a pair's `get_inputs`, with its arguments for constants."""

import inspect
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from warpcheck.formats.inference.infer import infer
from warpcheck.formats.inference.outline import outline
from warpcheck.formats.inference.placing import OnDevice, own_layout
from warpcheck.formats.inference.recipe import Recipe
from warpcheck.formats.pair import Pair
from warpcheck.formats.tasks.generating import SEED, Setting
from warpcheck.formats.tasks.modules import Modules
from warpcheck.formats.tasks.sharing import writes_to_shared_inputs
from warpcheck.formats.tasks.task import Task
from warpcheck.inputs.reach import elements
from warpcheck.model.address import Address
from warpcheck.model.budget import LARGE
from warpcheck.model.errors import BrokenReference, Unsupported
from warpcheck.model.listed import (
    Listed,
    with_cast_outputs,
    with_fixed_dtypes,
    with_listed,
    with_nominal,
    with_options,
    with_tensors,
)
from warpcheck.model.parts import choice
from warpcheck.model.space import Rules, Space

Arguments = dict[str, Any]
_PAIR = """\
import torch
import reference as task_reference
from warpcheck.formats.tasks.generating import generated
from warpcheck.formats.tasks.plain_data import restored
{constants}
class Model(torch.nn.Module):
    def forward(self, data):
        return task_reference.ref_kernel(restored(data))
def get_inputs():
    return [generated(task_reference.generate_input, {usual!r}, dict({knobs}))]
"""


def size_of(case: Arguments) -> int:
    """A rough order, from before it is known which arguments are sizes."""
    numbers = tree_leaves([value for name, value in case.items() if name != SEED])
    return math.prod(max(number, 1) for number in numbers if type(number) is int)


def task_spaces(task: Task, modules: Modules) -> tuple[dict[str, Space], list[str]]:
    """One variant for each group of listed cases that differ only in their sizes and values, and notes."""
    modules.function("ref_kernel")
    left = sorted((_completed(task, modules, case) for case in task.cases), key=size_of)
    groups, forms = list[_Group](), dict[str, object]()
    while left:
        # Inference is quickest at small sizes, and the first group has shown which arguments are sizes.
        small = (
            {name: value for name, value in groups[0].usual.items() if name not in groups[0].settled}
            if groups
            else {}
        )
        groups.append(_group_for(task, left[0], small, forms))
        left = [case for case in left if not groups[-1].takes(case)]
    telling = [name for name in groups[0].usual if len({repr(each.settled.get(name)) for each in groups}) > 1]
    spaces: dict[str, Space] = {}
    for group in groups:
        name = ",".join(f"{key}={group.usual[key]}".replace(" ", "") for key in telling)
        name = f"{name}#{len(spaces) + 1}" if name in spaces else name
        spaces[name] = group.space(is_first=not spaces)
    notes = (note.replace("get_inputs", "generate_input") for group in groups for note in group.notes)
    return spaces, [note for note in dict.fromkeys(notes) if "--explain" not in note]


def _group_for(task: Task, case: Arguments, small: Arguments, forms: dict[str, object]) -> "_Group":
    with suppress(BrokenReference):
        if small and (group := _Group(task, case | small, forms)).takes(case):
            return group
    try:
        return _Group(task, case, forms)
    except BrokenReference as error:
        said = str(error).replace("get_inputs", "generate_input")
        raise BrokenReference(f"{task.path}: with {case} from `tests` or `benchmarks`: {said}") from None


def _completed(task: Task, modules: Modules, case: Arguments) -> Arguments:
    signature = inspect.signature(modules.function("generate_input"))
    try:
        signature.bind(**case)
    except TypeError as error:
        raise BrokenReference(
            f"{task.path}: {case} in `tests` or `benchmarks` does not suit `generate_input`: {error}"
        ) from None
    return {name: p.default for name, p in signature.parameters.items() if p.default is not p.empty} | case


class _Group:
    def __init__(self, task: Task, usual: Arguments, forms: dict[str, object]) -> None:
        """The groups of a task share `forms`, which remembers what `_form` gives."""
        self.usual, names = usual, [name for name in usual if name != SEED]
        source = _PAIR.format(
            constants="\n".join(f"{n} = {usual[n] if type(usual[n]) is int else 0}" for n in names),
            usual=usual,
            knobs=", ".join(f"{name}={name}" for name in names),
        )
        pair = Pair(Address(root=task.path.parent, file=task.path, source=source))
        pair.recipe.no_sizes = {name for name in names if type(usual[name]) is not int}
        inferred, self._recipe = infer(pair), pair.recipe
        if writes_to_shared_inputs(pair.recipe, pair.reference()):
            raise Unsupported(f"{task.path}: `ref_kernel` writes to an input that shares another's memory")
        self._space, self.notes, self._rules = inferred.space, inferred.notes, Rules(inferred.space)
        self._knobs = {
            knob.constant: name for name, knob in self._recipe.knobs.items() if knob.constant in names
        }
        self._others = [
            n for n, knob in self._knobs.items() if knob not in {*self._rules.dims, *self._rules.derived}
        ]
        free = {knob for knob, size in self._rules.dims.items() if not size.fixed}
        self.settled = {name: usual[name] for name in names if self._knobs.get(name) not in free}
        self._settings = {name: [usual[name]] for name in self._others}
        self._listed: list[Listed] = []
        self._forms = forms

    def takes(self, case: Arguments) -> bool:
        """Adds the case, if this space can stand for it."""
        sizes = {knob: case.get(name) for name, knob in self._knobs.items() if name not in self._others}
        dims: dict[str, Any] = {
            name: sizes.get(name, size.nominal) for name, size in self._rules.dims.items()
        }
        if case is not self.usual and not (
            case.keys() == self.usual.keys()
            and all(case[name] == self.usual[name] for name in case.keys() - self._knobs.keys() - {SEED})
            and all(type(size) is int for size in sizes.values())
            and self._rules.allows(dims)
            and sizes.items() <= self._rules.known(dims).items()
            and self._form(case) == self._form(self.usual)
        ):
            return False
        for name, known in self._settings.items():
            known += [case[name]] * (case[name] not in known)
        self._listed.append(
            (dims, {self._knobs[n]: known.index(case[n]) for n, known in self._settings.items()})
        )
        return True

    def space(self, *, is_first: bool) -> Space:
        options = {
            self._knobs[name]: choice(*(Setting(at, value) for at, value in enumerate(known)))
            for name, known in self._settings.items()
        }
        # The harness gives a submission a copy of the inputs, among which may be its destination.
        space = with_tensors(with_fixed_dtypes(self._space), lambda part: replace(part, scratch=True))
        space = _with_own_layouts(space, self._recipe, self._listed)
        space = with_listed(with_options(with_cast_outputs(space), options), self._listed)
        return space if is_first else _starting_small(space, self._rules.nominal)

    def _form(self, case: Arguments) -> object:
        """What the space says of the inputs, under this case's settings and at the usual sizes."""
        settings = {self._knobs[name]: Setting(0, case[name]) for name in self._others}
        key = repr(self.usual | {name: case[name] for name in self._others} | {SEED: None})
        if key not in self._forms:
            self._forms[key] = _form(self._recipe, settings)
        return self._forms[key]


def _starting_small(space: Space, small: dict[str, int]) -> Space:
    """A variant whose listed cases all need a GPU counts them as any other does, and starts from `small`.

    One with no case that even a GPU can judge keeps its nominal size, and so leaves the task unchecked.
    """
    rules = Rules(space)
    needs_gpu = LARGE["emulator"].inputs < elements(rules, rules.listed[0]) <= LARGE["cuda"].inputs
    return with_nominal(space, small) if needs_gpu else space


def _with_own_layouts(space: Space, recipe: Recipe, listed: list[Listed]) -> Space:
    """Each tensor's axes in the order of `generate_input`, which may be one that has no name."""
    # The place of an axis of length 1 cannot be seen, so each size is at its largest.
    largest = {name: max(dims[name] for dims, _ in listed) for name in listed[0][0]}
    try:
        inputs = recipe.run(largest, OnDevice("meta")).inputs
    except Exception:
        # It needs values, or refuses those sizes together.
        inputs = recipe.run({}, OnDevice("cpu")).inputs
    made = filter(torch.is_tensor, inputs)
    layouts = {
        id(part): own_layout(each) for part, each in zip(Rules(space).tensors.values(), made, strict=True)
    }
    return with_tensors(space, lambda part: replace(part, layouts=(layouts[id(part)],)))


def _form(recipe: Recipe, settings: dict[Any, Setting]) -> object:
    for device in ("meta", "cpu"):
        try:
            made = outline(recipe, settings, device)
        except Exception:
            continue
        dtypes = [each.dtype for each in tree_leaves(made.made.inputs) if torch.is_tensor(each)]
        return made.numbers, made.contents, dtypes
    return object()
