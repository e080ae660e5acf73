"""A definition: a problem's axes, tensors, constraints and reference."""

import ast
from dataclasses import dataclass
from pathlib import Path

from warpcheck.formats.fields import Field, read_json
from warpcheck.model.errors import Unsupported, WarpcheckError

_DTYPES = (
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1",
    "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "uint8", "bool",
)  # fmt: skip
FLOAT4 = "float4_e2m1fn_x2"
_ARITHMETIC = (
    ast.Expression,
    ast.BinOp,
    ast.UnaryOp,
    ast.operator,
    ast.unaryop,
    ast.Constant,
    ast.Name,
    ast.Load,
)


@dataclass(frozen=True)
class Operand:
    shape: tuple[str, ...] | None
    """Names of axes, or digits. None for a Python number."""
    dtype: str
    """`uint8` for 4-bit floats."""
    description: str
    is_float4: bool = False

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def shown_axes(self) -> tuple[str, ...]:
        """Those whose lengths its tensor surely has. The last may count 4-bit floats, or their bytes."""
        return (self.shape or ())[: -1 if self.is_float4 else None]


@dataclass(frozen=True, kw_only=True)
class Definition:
    path: Path
    name: str
    op_type: str
    constants: dict[str, int]
    variables: list[str]
    expressions: dict[str, str]
    inputs: dict[str, Operand]
    outputs: dict[str, Operand]
    constraints: list[str]
    reference: str
    input_maker: str
    """The name of the reference's function that makes the inputs, if it has one."""

    @property
    def axes(self) -> list[str]:
        return [*self.constants, *self.variables, *self.expressions]

    def resolved(self, variables: dict[str, int]) -> dict[str, int]:
        """Every axis's length."""
        axes = self.constants | variables
        for name, expression in self.expressions.items():
            try:
                axes[name] = int(eval(expression, {"__builtins__": {}}, axes))
            except (ArithmeticError, TypeError, ValueError) as error:
                field = f"`axes.{name}.expression`"
                raise WarpcheckError(f"{self.path}: {field} fails at {variables}: {error}") from None
        return axes


def shape_of(operand: Operand, axes: dict[str, int]) -> tuple[int, ...]:
    return tuple(int(axis) if axis.isdecimal() else axes[axis] for axis in operand.shape or ())


def read_definition(path: Path) -> Definition:
    top = read_json(path)
    if "sources" in top.entries() and "axes" not in top.entries():
        top.refuse("is a solution. Name the definition first, and then the solution.")
    axes = top.get("axes").named_entries()
    kinds = {name: axis.get("type").one_of(("const", "var", "expr")) for name, axis in axes.items()}
    known, expressions = [name for name in axes if kinds[name] != "expr"], dict[str, str]()
    for name in (name for name in axes if kinds[name] == "expr"):
        expressions[name] = _expression(axes[name].get("expression"), [*known, *expressions])
    inputs, outputs = (top.get(side).named_entries() for side in ("inputs", "outputs"))
    if not outputs:
        top.get("outputs").refuse("is empty")
    for field in (each for each in outputs.values() if "float4" in each.get("dtype").one_of(_DTYPES)):
        raise Unsupported(f"{field.place}: `{field.name}` holds 4-bit floats, which only an input may")
    for name in inputs.keys() & axes.keys():
        inputs[name].refuse("has the name of an axis")
    return Definition(
        path=path,
        name=top.get("name").text(),
        op_type=top.get("op_type", "").text(),
        constants={name: axes[name].get("value").count() for name in axes if kinds[name] == "const"},
        variables=[name for name in axes if kinds[name] == "var"],
        expressions=expressions,
        inputs={name: _operand(field, list(axes)) for name, field in inputs.items()},
        outputs={name: _operand(field, list(axes)) for name, field in outputs.items()},
        constraints=top.get("constraints", []).texts(),
        reference=top.get("reference").text(),
        input_maker=top.get("custom_inputs_entrypoint", "").text(),
    )


def _expression(field: Field, known: list[str]) -> str:
    try:
        nodes = list(ast.walk(ast.parse(field.text().strip(), mode="eval")))
    except (SyntaxError, ValueError):
        field.refuse(f"is no expression: {field.value!r:.60}")
    for node in nodes:
        if not isinstance(node, _ARITHMETIC) or type(getattr(node, "value", 0)) not in (int, float):
            field.refuse(f"must be arithmetic on axes, not {field.value!r:.60}")
        if isinstance(node, ast.Name) and node.id not in known:
            field.refuse(f"uses `{node.id}`, which is none of: {', '.join(known)}")
    return field.text().strip()


def _operand(field: Field, axes: list[str]) -> Operand:
    dtype, shape = field.get("dtype").one_of(_DTYPES), field.get("shape")
    if (is_float4 := dtype.startswith("float4")) and not shape.value:
        shape.refuse("must have an axis, along which its 4-bit floats are packed")
    for axis in [] if shape.value is None else shape.items():
        if not axis.text().isdecimal():
            axis.one_of(axes)
    return Operand(
        None if shape.value is None else tuple(shape.texts()),
        "uint8" if is_float4 else dtype,
        field.get("description", "").text(),
        is_float4,
    )
