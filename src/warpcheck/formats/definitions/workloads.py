"""A definition's workloads: the cases that it promises."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from warpcheck.formats.definitions.definition import Definition
from warpcheck.formats.fields import Field, read_json_lines

_KINDS = ("random", "scalar", "safetensors", "custom")


@dataclass(frozen=True)
class Stored:
    field: Field
    file: Path | None
    """None where it was not downloaded."""
    key: str


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    atol: float
    rtol: float
    states_rtol: bool
    matched: float
    """The share of the elements that must be within it."""
    cap: float
    allows_minus_inf: bool


@dataclass(frozen=True, kw_only=True)
class Workload:
    place: str
    axes: dict[str, int]
    """The variable ones."""
    settings: dict[str, int]
    """What it lists among its axes, though the definition has no such axis. The input maker gets these."""
    ignored: list[str]
    """Inputs that the definition lacks."""
    kinds: dict[str, str]
    scalars: dict[str, float]
    stored: dict[str, Stored]
    tolerance: Tolerance


def dataset_of(definition: Path) -> Path | None:
    """The folder that holds `definitions/`."""
    return next((folder.parent for folder in definition.parents if folder.name == "definitions"), None)


def workloads_file(definition: Path) -> Path | None:
    places = [definition.with_suffix(".jsonl"), definition.with_name("workload.jsonl")]
    if (dataset := dataset_of(definition)) is not None:
        places.append(dataset / "workloads" / places[0].relative_to(dataset / "definitions"))
    return next((place for place in places if place.is_file()), None)


def read_workloads(definition: Definition) -> list[Workload]:
    file = workloads_file(definition.path)
    if file is None:
        return []
    # FlashInfer-Bench wraps each workload in a trace, which names its definition.
    lines = read_json_lines(file)
    own = [line for line in lines if line.get("definition", definition.name).value == definition.name]
    if lines and not own:
        lines[0].get("definition").refuse(f"is not {definition.name!r}, nor is any other line's")
    return [
        _workload(line.get("workload") if "workload" in line.entries() else line, definition, file)
        for line in own
    ]


def _workload(field: Field, definition: Definition, file: Path) -> Workload:
    listed, axes = field.get("inputs", {}).entries(), field.get("axes", {})
    inputs = {name: each for name, each in listed.items() if name in definition.inputs}
    ignored = [name for name in listed if name not in inputs]
    # The harnesses pass over one that is left over. If an input is missing too, a name is misspelt.
    if ignored and len(inputs) < len(definition.inputs):
        listed[ignored[0]].refuse(f"is no input of {definition.path.name}")
    kinds = {name: each.get("type").one_of(_KINDS) for name, each in inputs.items()}
    for name in (name for name in inputs if kinds[name] == "custom" and not definition.input_maker):
        inputs[name].refuse(f"is custom, and {definition.path.name} has no `custom_inputs_entrypoint`")
    for name in (n for n in inputs if kinds[n] == "scalar" and definition.inputs[n].shape):
        inputs[name].refuse(f"is a scalar, and a tensor in {definition.path.name}")
    tolerance = field.get("tolerance", {})
    return Workload(
        place=field.place,
        axes={name: axes.get(name).count() for name in definition.variables},
        settings={name: each.count() for name, each in axes.entries().items() if name not in definition.axes},
        ignored=ignored,
        kinds=dict.fromkeys(definition.inputs, "random") | kinds,
        scalars={
            name: each.get("value").number() for name, each in inputs.items() if kinds[name] == "scalar"
        },
        stored={
            name: Stored(each, _found(each.get("path").path(), file), each.get("tensor_key").text())
            for name, each in inputs.items()
            if kinds[name] == "safetensors"
        },
        tolerance=Tolerance(
            atol=tolerance.get("max_atol", 0.01).amount(),
            rtol=tolerance.get("max_rtol", 0.01).amount(),
            states_rtol=tolerance.get("max_rtol", None).value is not None,
            matched=tolerance.get("required_matched_ratio", 0.99).amount(1),
            cap=tolerance.get("max_error_cap", float("inf")).amount(),
            allows_minus_inf=tolerance.get("allow_negative_inf", False).flag(),
        ),
    )


def _found(path: PurePosixPath, workloads: Path) -> Path | None:
    """A path starts at a folder above the workloads, or its end lies in `$FLASHINFER_TRACE_DIR`."""
    places = [folder / path for folder in workloads.parents]
    if traces := os.environ.get("FLASHINFER_TRACE_DIR"):
        places += [Path(traces, *path.parts[start:]).absolute() for start in range(len(path.parts))]
    return next(filter(os.path.isfile, places), None)
