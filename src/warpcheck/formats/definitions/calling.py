"""The code that loads a solution and calls it. It is text, so that an exported script runs the same."""

from warpcheck.formats.definitions.definition import FLOAT4, Definition, Operand
from warpcheck.formats.definitions.solution import UNITS, Solution
from warpcheck.formats.definitions.style import takes_destinations

PACKAGE = "solution_sources"
_NAMING = '''\
def named(result):
    """A dict, a sequence or one value, as the definition's outputs."""
    dtypes = {dtypes}
    if isinstance(result, dict):
        result = [result.get(name) for name in dtypes]
    parts = result if isinstance(result, (tuple, list)) else [result]
    if len(parts) != len(dtypes):
        return result
    outputs = {{
        name: torch.tensor(part, dtype=dtype) if isinstance(part, (int, float)) else part
        for (name, dtype), part in zip(dtypes.items(), parts)
    }}
    return outputs if len(outputs) > 1 else outputs.popitem()[1]'''


def unseen_axes(definition: Definition) -> list[str]:
    """The outputs' axes that no input shows. They follow the inputs as arguments."""
    shown = {*definition.constants, *_places(definition)}
    axes = (axis for output in definition.outputs.values() for axis in output.shape or ())
    return [axis for axis in dict.fromkeys(axes) if axis not in shown and not axis.isdecimal()]


def entry_lines(solution: Solution) -> list[str]:
    """They bind `run`, given `folder`, which is called `PACKAGE` and holds the sources."""
    if not solution.is_compiled:
        module = ".".join((PACKAGE, *solution.entry_file.with_suffix("").parts))
        return [
            # SOL-ExecBench's sources import each other by name, and FlashInfer-Bench's as one package.
            "sys.path[:0] = [str(folder), str(folder.parent)]",
            f"run = __import__({module!r}, fromlist=['*']).{solution.entry_name}",
        ]
    units = [name for name in solution.sources if name.endswith(UNITS)]
    if solution.uses_tvm_ffi:
        return [
            "from warpcheck.formats.definitions.tvm_ffi import entry_point",
            f"run = entry_point(folder, {units!r}, {solution.entry_name!r})",
        ]
    flags = "".join(f", {keyword}={given!r}" for keyword, given in solution.flags.items())
    return [
        "from torch.utils import cpp_extension",
        f"units = [str(folder / name) for name in {units!r}]",
        f"built = cpp_extension.load('solution', units, extra_include_paths=[str(folder)]{flags})",
        f"run = built.{solution.entry_name}",
    ]


def calling_lines(definition: Definition, solution: Solution | None) -> list[str]:
    """They bind `kernel`, given `run`, which is the solution's or else the reference's."""
    dtypes = ", ".join(f"{name!r}: torch.{each.dtype}" for name, each in definition.outputs.items())
    inputs = f"given[:{len(definition.inputs)}]" if unseen_axes(definition) else "given"
    if solution is None or not takes_destinations(definition, solution):
        body = [f"return named(run(*{inputs}))"]
    else:
        # Each harness gives its own kind of destination, and a kernel may count on SOL-ExecBench's zeros.
        make = "torch.zeros" if solution.is_for_sol else "torch.empty"
        tensors = (at for at, each in enumerate(definition.inputs.values()) if each.shape is not None)
        place = next((f"given[{at}].device" for at in tensors), "'cuda'")
        outputs = (
            f"    {make}({_shape(definition, each)}, dtype=torch.{each.dtype}, device={place}),"
            for each in definition.outputs.values()
        )
        body = ["outputs = [", *outputs, "]", f"run(*{inputs}, *outputs)", "return named(outputs)"]
    if packed := [at for at, each in enumerate(definition.inputs.values()) if each.is_float4]:
        viewed = f"each.view(torch.{FLOAT4}) if at in {packed} else each"
        body.insert(0, f"given = [{viewed} for at, each in enumerate(given)]")
    return [_NAMING.format(dtypes=f"{{{dtypes}}}"), "def kernel(*given):", *(f"    {line}" for line in body)]


def _places(definition: Definition) -> dict[str, str]:
    shapes = reversed(list(enumerate(each.shown_axes for each in definition.inputs.values())))
    return {axis: f"given[{i}].shape[{at}]" for i, shape in shapes for at, axis in enumerate(shape)}


def _shape(definition: Definition, output: Operand) -> str:
    unseen = {axis: f"given[{i}]" for i, axis in enumerate(unseen_axes(definition), len(definition.inputs))}
    lengths = _places(definition) | unseen | definition.constants
    return (
        f"[{', '.join(str(int(axis) if axis.isdecimal() else lengths[axis]) for axis in output.shape or ())}]"
    )
