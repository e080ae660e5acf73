"""Rewrites a file's integer constants as knobs: named values that a later run can change."""

import ast
import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

LOOKUP = "__warpcheck_knob__"
_FACTORIES = ("rand", "randn", "zeros", "ones", "empty", "eye", "full", "randint", "normal")
_SHAPE_IS_A_LIST = ("full", "randint", "normal")
_JITTERS = ("jitter_int", "trial_dim")
_AXIS_NAME = re.compile(r"(^|_)(dims?|axis|axes)(_?\d+)?$", re.IGNORECASE)
MAX_RANK = 5
_RESERVED = ("min", "max", "abs", "int", "round", "ceil", "floor", "draw", "torch", "wc", "x")


@dataclass(frozen=True)
class Knob:
    name: str
    value: int
    constant: str | None
    """The variable that it is assigned to; None for a literal in a call or a list."""
    leading: bool = False
    """Whether a literal is a tensor's first axis, and so probably a batch."""


def names_an_axis(name: str, value: int) -> bool:
    return value < MAX_RANK and _AXIS_NAME.search(name) is not None


def add_knobs(
    statements: Iterable[ast.stmt], init_names: Sequence[str]
) -> tuple[list[ast.stmt], dict[str, Knob]]:
    """Copies of the statements in which each constant is looked up by name, and those constants."""
    rewriter = _Rewriter(init_names)
    # Backwards, so that where a constant is assigned twice, the assignment that counts gets its name.
    bodies = [rewriter.visit(copy.deepcopy(node)) for node in reversed(list(statements))]
    flat = [node for body in reversed(bodies) for node in (body if isinstance(body, list) else [body])]
    in_order = {
        name: rewriter.knobs[name] for name in sorted(rewriter.places, key=rewriter.places.__getitem__)
    }
    return [ast.fix_missing_locations(node) for node in flat], in_order


def _constant(node: ast.expr) -> int | None:
    """The value of an expression such as `256 * 8`, if it is a whole number that could be a size."""
    kinds = (ast.Constant, ast.BinOp, ast.operator)
    if not all(isinstance(part, kinds) for part in ast.walk(node)):
        return None
    try:
        value = eval(compile(ast.Expression(node), "", "eval"), {})
    except (ArithmeticError, TypeError, ValueError):
        return None
    return value if type(value) is int and value >= 0 else None


class _Rewriter(ast.NodeTransformer):
    def __init__(self, init_names: Sequence[str]) -> None:
        self.knobs: dict[str, Knob] = {}
        self.places: dict[str, tuple[int, int]] = {}
        self._init_names = init_names
        self._variable = "input"
        self._function = ""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.name not in ("get_inputs", "get_init_inputs"):
            return node
        self._function = node.name
        self.generic_visit(node)
        self._function = ""
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is not None:
            node.value = self._assigned(node.target, node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.Assign]:
        if len(node.targets) > 1 and _constant(node.value) is not None:
            # `height = width = 64` is two sizes, since some faults show only when they differ.
            split = [ast.Assign([target], self._assigned(target, node.value)) for target in node.targets]
            return [ast.copy_location(each, node) for each in split]
        node.value = self._assigned(node.targets[0], node.value)
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if self._function != "get_init_inputs" or not isinstance(node.value, ast.List | ast.Tuple):
            return self.generic_visit(node)
        items = node.value.elts
        if len(items) == 2 and isinstance(items[0], ast.List) and isinstance(items[1], ast.Dict):
            keys = [str(getattr(key, "value", "")) for key in items[1].keys]
            items[1].values = [self._argument(*each) for each in zip(keys, items[1].values, strict=True)]
            items = items[0].elts
        for position, name in enumerate(self._init_names[: len(items)]):
            if isinstance(items[position], ast.Starred):
                break
            items[position] = self._argument(name, items[position])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        called = getattr(node.func, "attr", getattr(node.func, "id", ""))
        if called in _JITTERS and node.args:
            node.args[0] = self._literal(node.args[0], f"size_{_constant(node.args[0])}", leading=True)
        elif called in _FACTORIES:
            given = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg == "size")]
            lists = [each.elts for each in given if isinstance(each, ast.Tuple | ast.List)]
            axes = lists[0] if lists else [] if called in _SHAPE_IS_A_LIST else node.args
            for axis, size in enumerate(axes):
                axes[axis] = self._literal(size, f"{self._variable}_axis{axis}", leading=axis == 0)
        return node

    def _assigned(self, target: ast.expr, value: ast.expr) -> ast.expr:
        names = target.elts if isinstance(target, ast.Tuple | ast.List) else []
        if isinstance(target, ast.Name):
            self._variable = target.id
            value = self._named(target.id, target.id, value)
            self._variable = "input"
        elif isinstance(value, ast.Tuple | ast.List) and len(names) == len(value.elts):
            value.elts = [self._assigned(*each) for each in zip(names, value.elts, strict=True)]
        return value

    def _named(self, name: str, constant: str | None, node: ast.expr) -> ast.expr:
        if (value := _constant(node)) is not None:
            return self._lookup(Knob(name, value, constant), node)
        if isinstance(node, ast.Tuple | ast.List):
            # The ones in `(channels, 1, 1)` say how it broadcasts, while those in a stride are sizes.
            is_shape = "shape" in name.lower() or any(_constant(item) is None for item in node.elts)
            node.elts = [
                item if is_shape and _constant(item) == 1 else self._named(f"{name}_{i}", constant, item)
                for i, item in enumerate(node.elts)
            ]
        elif isinstance(node, ast.BinOp) and isinstance(node.left, ast.Tuple | ast.List):
            node.left = self._named(name, constant, node.left)
        elif isinstance(node, ast.Dict):
            keys = [str(getattr(key, "value", "")) for key in node.keys]
            node.values = [
                self._named(key, constant, item) if key.isidentifier() else item
                for key, item in zip(keys, node.values, strict=True)
            ]
        else:
            return self.visit(node)
        return node

    def _argument(self, name: str, node: ast.expr) -> ast.expr:
        value = _constant(node)
        if value is None:
            return self._named(name, None, node) if name.isidentifier() else node
        return node if names_an_axis(name, value) else self._literal(node, name, leading=True, shared=False)

    def _literal(self, node: ast.expr, name: str, *, leading: bool, shared: bool = True) -> ast.expr:
        """Equal literals are one size, since nothing else says which axes must agree."""
        value = _constant(node)
        if value is None or (shared and value < 2):
            return node
        twins = (knob for knob in self.knobs.values() if knob.constant is None and knob.value == value)
        twin = next(twins, None) if shared else None
        return self._lookup(twin or Knob(name, value, None, leading), node)

    def _lookup(self, knob: Knob, node: ast.expr) -> ast.expr:
        name = f"{knob.name}_" if knob.name in _RESERVED else knob.name
        while name in self.knobs and self.knobs[name].value != knob.value:
            name += "_"
        self.knobs.setdefault(name, Knob(name, knob.value, knob.constant, knob.leading))
        self.places.setdefault(name, (node.lineno, node.col_offset))
        return ast.copy_location(ast.Call(ast.Name(LOOKUP, ast.Load()), [ast.Constant(name)], []), node)
