"""A definition's space: its variable axes vary, its constant ones stay, and its workloads are promised."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any

import torch

from warpcheck import values
from warpcheck.formats.definitions.calling import unseen_axes
from warpcheck.formats.definitions.constraints import Constraints
from warpcheck.formats.definitions.definition import Definition, shape_of
from warpcheck.formats.definitions.domains import Values, covering, named_values, plain_values
from warpcheck.formats.definitions.given import (
    DRAW,
    WORKLOAD,
    Maker,
    from_workloads,
    option_for,
    stored_tensor,
)
from warpcheck.formats.definitions.limits import below_every_axis, found_values
from warpcheck.formats.definitions.sides import Reference
from warpcheck.formats.definitions.workloads import Workload
from warpcheck.model.errors import SpaceError, WarpcheckError
from warpcheck.model.listed import Listed, with_listed
from warpcheck.model.parts import FLOAT_DTYPES, Choice, Tensor, choice, dim, tensor
from warpcheck.model.space import Rules, Space

_UNLISTED_SIZES = (4, 16, 64, 256, 1, 4096)
_MOST_TRIED, _DRAWS, _NORM_SPREAD = 4096, 32, 0.25
_SIZE_FREE = ("normal", "uniform", "interval", "gate", "log_gate", "mask", "signs")
_QUERIES, _KEYS = "qo_indptr", "kv_indptr"
_BOUNDARIES = re.compile(r".*(indptr|cu_seqlens).*")


class SpaceBuilder:
    def __init__(self, definition: Definition, workloads: Sequence[Workload], reference: Reference) -> None:
        self._definition, self._workloads, self._reference = definition, workloads, reference
        self.constraints = Constraints(definition, workloads)
        self.notes = self.constraints.notes
        self._where = list(self.constraints.where)
        self._free = [name for name in definition.variables if name not in self.constraints.derived]
        self._usually = "True"
        self._options: dict[str, Choice] = {}
        self._inputs: dict[str, Any] = {}

    def build(self) -> Space:
        workloads = self._workloads
        is_custom = not workloads or any("custom" in each.kinds.values() for each in workloads)
        if self._reference.make_inputs and is_custom:
            self._add_made_inputs(self._reference.make_inputs)
        else:
            self._add_drawn_inputs()
        space = self._space()
        if not workloads:
            self.notes.append("no workloads were found beside the definition, so every size is promised")
            return space
        for name in dict.fromkeys(name for each in workloads for name in each.ignored):
            self.notes.append(f"the workloads give `{name}`, which is no input")
        rules, listed = Rules(space), self._listed()
        for workload in (
            each for each, case in zip(workloads, listed, strict=True) if not rules.allows(*case)
        ):
            self.notes.append(f"{workload.place} is left out: its `axes` give a tensor that cannot be filled")
        return with_listed(space, [case for case in listed if rules.allows(*case)], self._usually)

    def _space(self) -> Space:
        """At a small workload's sizes, or else at small ones that the constraints allow."""
        # An axis of length 1 hides its place in a layout.
        listed = sorted(
            (each.axes for each in self._workloads),
            key=lambda axes: (sum(size <= 1 for size in axes.values()), math.prod(axes.values())),
        )
        candidates = listed or self._small_sizes()
        for sizes in candidates:
            try:
                return self._space_at(sizes)
            except SpaceError as error:
                reason = error
        raise WarpcheckError(
            f"{self._definition.path}: no sizes were found that meet its `constraints`: {reason}"
        )

    def _space_at(self, sizes: dict[str, int]) -> Space:
        definition = self._definition
        dtypes = (each.dtype for each in (*definition.inputs.values(), *definition.outputs.values()))
        free = {name: dim(sizes[name], min=min(sizes[name], 1)) for name in self._free}
        fixed = {name: dim(size, min=0, fixed=True) for name, size in definition.constants.items()}
        derived = self.constraints.derived | {name: f"int({e})" for name, e in definition.expressions.items()}
        return Space(
            dims={**free, **fixed, **derived},
            inputs=self._inputs | {f"({axis})": axis for axis in unseen_axes(definition)},
            dtypes=[next((name for name in dtypes if name in FLOAT_DTYPES), "float32")],
            layouts=["contiguous"],
            options=self._options,
            where=self._where,
        )

    def _small_sizes(self) -> list[dict[str, int]]:
        """A ragged batch's total starts higher than the rest, so that its sequences differ."""
        totals = self.constraints.totals.values()
        each = [_UNLISTED_SIZES[name in totals :] for name in self._free]
        return [dict(zip(self._free, sizes, strict=True)) for sizes in islice(product(*each), _MOST_TRIED)]

    def _listed(self) -> list[Listed]:
        listed, seen = list[Listed](), Counter[str]()
        for workload in self._workloads:
            scalars = workload.scalars.items()
            choices = {
                n: self._inputs[n].values.index(v) for n, v in scalars if isinstance(self._inputs[n], Choice)
            }
            choices |= {WORKLOAD: seen[str(workload.axes)]} if WORKLOAD in self._options else {}
            options = {option_for(name): value for name, value in workload.settings.items()}
            choices |= {n: self._options[n].values.index(v) for n, v in options.items() if n in self._options}
            seen[str(workload.axes)] += 1
            listed.append(
                ({name: workload.axes[name] for name in self._free} | self._definition.constants, choices)
            )
        return listed

    def _add_made_inputs(self, function: Callable[..., Any]) -> None:
        rules, settings = Rules(self._space()), dict[str, list[int]]()
        for name, value in (setting for each in self._workloads for setting in each.settings.items()):
            settings.setdefault(name, []).append(value)
        maker = Maker(self._definition, function, list(settings))
        found = maker.contents(rules.known(rules.nominal) | {n: each[0] for n, each in settings.items()})
        self._options |= {option_for(name): choice(*dict.fromkeys(each)) for name, each in settings.items()}
        self._options[DRAW] = choice(*range(_DRAWS))
        for name, operand in self._definition.inputs.items():
            if name not in found:
                self._inputs[name] = maker.formula(name)
                continue
            contents, layout = found[name]
            part = replace(tensor(operand.shape or (), dtype=operand.dtype), layouts=(layout,))
            if contents.kind in _SIZE_FREE and contents.transform is None:
                self._inputs[name] = replace(part, values=getattr(values, contents.kind)(*contents.numbers))
            else:
                self._inputs[name] = replace(part, transform=maker.transform(name))
                self.notes.append(f"only `{self._definition.input_maker}` gives the values of `{name}`")
        if len(found) == len(self._inputs) and not any(part.transform for part in self._inputs.values()):
            del self._options[DRAW]

    def _add_drawn_inputs(self) -> None:
        rules = Rules(self._space())
        axes, inputs = rules.known(rules.nominal), self._definition.inputs
        for name, operand in inputs.items():
            self._inputs[name] = self._scalar(name) if operand.shape is None else self._tensor(name, axes)
        self._keep_queries_within_keys()
        unknown = [name for name in inputs if self._needs_limit(name)]
        for name in unknown:
            self._inputs[name] = replace(self._inputs[name], values=values.indices(2, low=1))
        promised = [each.axes for each in self._workloads] or self._small_sizes()[-1:]
        found = found_values(self._space(), self._reference.run, unknown, promised)
        for name in unknown:
            self._limit(name, found.get(name), rules)
        self._add_stored_tensors()

    def _keep_queries_within_keys(self) -> None:
        """In causal attention a sequence's queries are its last keys, which no definition says."""
        totals = self.constraints.totals
        if "causal" not in self._definition.name or [*filter(totals.get, self._inputs)] != [_QUERIES, _KEYS]:
            return
        pages = " * page_size" * ("page_size" in self._definition.constants)
        self._usually = f"{totals[_QUERIES]} <= ({totals[_KEYS]}){pages}"
        if self.constraints.always_holds(self._usually):
            self._where.append(self._usually)
        self._inputs[_KEYS] = replace(self._inputs[_KEYS], transform=covering)

    def _scalar(self, name: str) -> Choice:
        if listed := [each.scalars[name] for each in self._workloads if name in each.scalars]:
            return choice(*dict.fromkeys(listed))
        dtype = self._definition.inputs[name].dtype
        usual = False if dtype == "bool" else 0 if "int" in dtype else 1e-6 if "eps" in name else 0.125
        self.notes.append(f"no workload gives `{name}` a value, so it is {usual}")
        return choice(usual)

    def _tensor(self, name: str, axes: dict[str, int]) -> Tensor:
        operand, total = self._definition.inputs[name], self.constraints.totals.get(name)
        shape = operand.shape or ()
        if operand.is_float4:
            # A stored tensor's last axis counts bytes, and a random one's counts values.
            is_stored = any(name in each.stored for each in self._workloads)
            last = shape[-1] if is_stored else f"{shape[-1]} // 2"
            return tensor([*shape[:-1], last], values=values.packed_int4())
        # `A` is a state's decay in one problem, and a matrix to multiply in the next.
        is_plain = self._definition.op_type in ("gemm", "matmul") and name == "A"
        named = None if is_plain else named_values(name, operand, shape_of(operand, axes), _NORM_SPREAD)
        domain, transform = named or plain_values(name, operand, self._definition.op_type)
        if total is not None:
            domain = values.cu_seqlens(
                total, empty=not self.constraints.always_holds(f"{total} >= {shape[0]} - 1")
            )
        elif name.endswith("last_page_len") and "page_size" in axes:
            domain = values.indices("page_size + 1", low=1)
        elif name in ("top_p", "min_p"):
            domain = values.interval(0.05, 1)
        return tensor(shape, values=domain, dtype=operand.dtype, transform=transform)

    def _needs_limit(self, name: str) -> bool:
        part, is_stored = self._inputs[name], any(name in each.stored for each in self._workloads)
        is_plain = isinstance(part, Tensor) and part.values == values.indices(1024, low=-1024)
        return is_plain and (is_stored or not self._workloads)

    def _limit(self, name: str, found: Values | None, rules: Rules) -> None:
        shape, (domain, pack) = self._inputs[name].shape, found or (None, None)
        if _BOUNDARIES.fullmatch(name) and len(shape) == 1:
            wanted = f"`TOTAL == {name}[-1].item()`"
            raise WarpcheckError(f"{self._definition.path}: `constraints` needs one such as {wanted}")
        if domain is None:
            domain = values.indices(below_every_axis(rules), low=1)
            self.notes.append(f"nothing shows the range of `{name}`, so drawn values stay below every axis")
        elif not domain.numbers[0] and not pack:
            # A kernel may write to the slots that it is given, and then two equal ones would race.
            is_unique = len(shape) == 1 and self.constraints.always_holds(f"{shape[0]} <= {domain.limit}")
            is_padded = re.search(r"(?<![\w)\]])-1\b", self._definition.inputs[name].description)
            domain = values.indices(str(domain.limit), unique=True) if is_unique else domain
            domain = replace(domain, padding=-1) if is_padded else domain
        self._inputs[name] = replace(self._inputs[name], values=domain, transform=pack)

    def _add_stored_tensors(self) -> None:
        definition, workloads = self._definition, self._workloads
        stored = [(each, name) for each in workloads for name in each.stored]
        present = [(each, name) for each, name in stored if each.stored[name].file]
        if missing := sorted({name for each, name in stored if not each.stored[name].file}):
            self.notes.append(
                f"the workloads' files of `{'`, `'.join(missing)}` are missing, so values are drawn"
            )
        for name, workload in {name: each for each, name in present}.items():
            is_tensor = isinstance(part := self._inputs[name], Tensor)
            if is_tensor and torch.is_tensor(stored_tensor(definition, workload, name)):
                self._inputs[name] = replace(
                    part, transform=from_workloads(definition, workloads, name, part.transform)
                )
                self._options[WORKLOAD] = choice(
                    *range(max(Counter(str(w.axes) for w in workloads).values()))
                )
