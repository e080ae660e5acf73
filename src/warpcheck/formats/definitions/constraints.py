"""Turns a definition's constraints into derived sizes, conditions and the totals of ragged batches."""

import ast
import builtins
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from warpcheck.formats.definitions.definition import Definition
from warpcheck.formats.definitions.workloads import Workload
from warpcheck.model.errors import SpaceError
from warpcheck.model.formulas import evaluate, names_in

_AXIS_OF = re.compile(r"\b(\w+)\.(?:shape\[(-?\d+)\]|size\((-?\d+)\))")
_LAST_OF = re.compile(r"(\w+)\[-1\](?:\.item\(\))?")
_INDPTR = re.compile(r"(\w+)_indptr")
_BATCHES = ("batch_size", "num_seqs")


@dataclass
class Constraints:
    definition: Definition
    workloads: Sequence[Workload]
    derived: dict[str, str] = field(default_factory=dict)
    where: list[str] = field(default_factory=list)
    totals: dict[str, str] = field(default_factory=dict)
    """For each input that holds a ragged batch's boundaries, the formula of its last element."""
    on_values: list[str] = field(default_factory=list)
    """Those that only a case's tensors can settle."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for text in self.definition.constraints:
            self._add(text)
        self._assume_totals()
        for name in self.totals:
            self._tie_to_batch((self.definition.inputs[name].shape or ())[0])

    def always_holds(self, condition: str) -> bool:
        return all(_holds(condition, self.definition.resolved(each.axes)) for each in self.workloads)

    def _add(self, written: str) -> None:
        text = _AXIS_OF.sub(self._axis, written).strip()
        try:
            names, node = set(names_in(text)), ast.parse(text, mode="eval").body
        except (SpaceError, ValueError):
            self.notes.append(f"the constraint {written!r} is no Python expression, so it is not applied")
            return
        is_equation = isinstance(node, ast.Compare) and [type(op) for op in node.ops] == [ast.Eq]
        sides = [
            ast.unparse(each)
            for each in ast.iter_child_nodes(node)
            if is_equation and isinstance(each, ast.expr)
        ]
        if not names <= set(self.definition.axes):
            if any(self._is_total(*pair) for pair in (sides, sides[::-1]) if sides):
                return
            if unknown := self._unknown_names(node):
                self.notes.append(f"the constraint {written!r} is not applied: no input gives `{unknown[0]}`")
            else:
                self.on_values.append(text)
        elif not self.always_holds(text):
            self.notes.append(f"a workload breaks the constraint {written!r}, so it is not applied")
        elif names <= self.definition.constants.keys() and _holds(text, self.definition.constants):
            return
        elif not any(self._derives(*pair) for pair in (sides, sides[::-1]) if sides):
            self.where.append(text)

    def _unknown_names(self, node: ast.expr) -> list[str]:
        """Those that a call's inputs do not settle."""
        inputs = self.definition.inputs
        shown = (axis for operand in inputs.values() for axis in operand.shown_axes)
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        bound = (each.id for each in names if isinstance(each.ctx, ast.Store))
        known = {*inputs, *shown, *bound, *self.definition.constants, *vars(builtins), "torch"}
        return [each.id for each in names if each.id not in known]

    def _axis(self, found: re.Match[str]) -> str:
        operand = (self.definition.inputs | self.definition.outputs).get(found[1])
        shape, at = (operand and operand.shape) or (), int(found[2] or found[3])
        return shape[at] if -len(shape) <= at < len(shape) else found[0]

    def _is_total(self, total: str, last: str) -> bool:
        found = _LAST_OF.fullmatch(last)
        operand = self.definition.inputs.get(found[1]) if found else None
        if not (found and operand and len(operand.shape or ()) == 1 and "int" in operand.dtype):
            return False
        if not set(names_in(total)) <= set(self.definition.axes):
            return False
        return self.totals.setdefault(found[1], total) == total

    def _derives(self, name: str, formula: str) -> bool:
        """Only from free and constant axes, so that the order of derived ones does not matter."""
        free = set(self.definition.variables) - self.derived.keys()
        used = {each for other in self.derived.values() for each in names_in(other)}
        if name not in free - used or not set(names_in(formula)) <= {*self.definition.constants, *free} - {
            name
        }:
            return False
        self.derived[name] = formula
        return True

    def _assume_totals(self) -> None:
        """SOL-ExecBench's copies of FlashInfer's problems have no constraints, but keep its names."""
        inputs = self.definition.inputs
        for name, operand in inputs.items():
            if name in self.totals or not (found := _INDPTR.fullmatch(name)) or len(operand.shape or ()) != 1:
                continue
            # `kv_indptr` divides `kv_indices`, or without that the first input such as `k`.
            letter = (other for other in inputs if other.partition("_")[0] == name[0])
            divided = inputs.get(f"{found[1]}_indices") or inputs.get(next(letter, ""))
            if divided and divided is not operand and divided.shape and "int" in operand.dtype:
                self.totals[name] = divided.shape[0]
                self.notes.append(f"no constraint gives the end of `{name}`, so it is `{divided.shape[0]}`")

    def _tie_to_batch(self, boundaries: str) -> None:
        """Many definitions leave unsaid that there is one boundary more than there are sequences."""
        for batch in (name for name in _BATCHES if name in self.definition.variables):
            if self.always_holds(f"{boundaries} == {batch} + 1"):
                self._derives(boundaries, f"{batch} + 1")


def _holds(condition: str, axes: Mapping[str, int]) -> bool:
    try:
        return bool(evaluate(condition, axes))
    except ArithmeticError:
        return False
