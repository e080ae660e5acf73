"""A definition's JSON with a solution's."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from warpcheck.formats.base import Side, Subject
from warpcheck.formats.benchmark import Benchmark, Referee, Rule, precision_within, solution_name
from warpcheck.formats.definitions.calling import PACKAGE, calling_lines, entry_lines
from warpcheck.formats.definitions.definition import Definition, read_definition
from warpcheck.formats.definitions.solution import Solution, read_solution
from warpcheck.formats.definitions.workloads import read_workloads, workloads_file
from warpcheck.formats.exported import path_expression
from warpcheck.formats.fields import read_json
from warpcheck.formats.pair_format import kernel_elsewhere
from warpcheck.formats.running import text_of
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.target import Target

_SOLUTION_KEY = re.compile(r'"(entry_point|sources|definition)"\s*:')
_WRITING = f"""\
folder = Path(tempfile.mkdtemp(), {PACKAGE!r})
for source in json.loads(solution.read_bytes())["sources"]:
    file, beside = folder / source["path"], solution.parent / source["path"]
    file.parent.mkdir(parents=True, exist_ok=True)
    is_beside = not source.get("content") and beside.exists()
    file.write_bytes(beside.read_bytes() if is_beside else source["content"].encode())"""


class DefinitionFormat(Benchmark):
    suffixes = (".json",)

    def import_folders(self, address: Address) -> list[Path]:
        return []

    def problem_of(self, solution: Path, references: Path | None = None) -> Path | None:
        if solution.suffix.lower() != ".json" or solution.name == "definition.json":
            return None
        beside = solution.with_name("definition.json")
        datasets = [folder for folder in solution.parents if (folder / "definitions").is_dir()]
        # A damaged one is told by its company.
        is_placed = (solution.name.startswith("solution") and beside.is_file()) or any(
            solution.is_relative_to(folder / "solutions") for folder in datasets
        )
        if not is_placed and len(set(_SOLUTION_KEY.findall(text_of(solution)))) < 3:
            return None
        if beside.is_file() and references is None:
            return beside
        named = read_json(solution).get("definition")
        for folder in [references.absolute()] if references else [each / "definitions" for each in datasets]:
            if found := _definitions(folder).get(named.text()):
                return found
        where = f"in {references}" if references else "nearby; name the definitions' folder with --references"
        return named.refuse(f"is {named.value!r:.100}, and there is no such definition {where}")

    def companions(self, address: Address) -> list[Path]:
        files = [workloads_file(address.file)]
        with suppress(WarpcheckError):
            workloads = read_workloads(read_definition(address.file))
            files += [stored.file for each in workloads for stored in each.stored.values()]
        return [file for file in files if file is not None]

    def load(self, address: Address) -> list[Subject]:
        from warpcheck.formats.definitions.sides import Reference
        from warpcheck.formats.definitions.space import SpaceBuilder

        definition, solution = _read(address)
        workloads, reference = read_workloads(definition), Reference(definition)
        builder = SpaceBuilder(definition, workloads, reference)
        space = builder.build()
        stated = [each.tolerance.rtol if each.tolerance.states_rtol else 0 for each in workloads]
        precision, notes = precision_within(min(stated, default=None))
        if solution.definition not in ("", definition.name):
            notes.append(f"the solution is for `{solution.definition}`, and this is `{definition.name}`")
        run = _within(builder.constraints.on_values, definition, reference.run)
        is_pytorch = set(solution.languages) <= {"python", "pytorch"}
        waived = {"launch-count": "the solution's language is PyTorch"} if is_pytorch else {}
        subject = Subject(
            name=solution_name(address, re.sub(r"[^\w.+-]+", "_", definition.name)),
            target=Target(
                reference=run, kernel=kernel_elsewhere, space=space, precision=precision, waive=waived
            ),
            has_kernel=False,
            promises_streams=False,
            notes=(*builder.notes, *notes),
        )
        return [subject]

    def load_kernel(self, address: Address) -> tuple[Side, Side]:
        from warpcheck.formats.definitions.sides import Reference, load_solution

        definition, solution = _read(address)
        return Reference(definition).run, load_solution(definition, solution)

    def loading_lines(self, address: Address, imports: set[str]) -> list[str]:
        definition, solution = _read(address)
        imports |= {"import json", "import tempfile"}
        first = f"solution = {path_expression(solution.path, address.root)}"
        return [first, _WRITING, *entry_lines(solution), *calling_lines(definition, solution)]

    def rule_name(self, address: Address) -> str:
        is_for_sol = address.kernel_file and re.search(r'"languages"\s*:', text_of(address.kernel_file))
        return "SOL-ExecBench" if is_for_sol else "FlashInfer-Bench"

    def rule(self, address: Address, referee: Referee) -> Rule:
        from warpcheck.formats.definitions.rule import WorkloadRule

        return WorkloadRule(*_read(address), referee)


def _read(address: Address) -> tuple[Definition, Solution]:
    definition = read_definition(address.file)
    if address.kernel_file is None:
        raise WarpcheckError(f"{address.file} is a definition; name a solution's JSON after it")
    return definition, read_solution(address.kernel_file)


@lru_cache(maxsize=4)
def _definitions(folder: Path) -> dict[str, Path]:
    """By the name that each gives itself. A damaged one goes by its file's name, or its folder's."""
    found: dict[str, Path] = {}
    for file in sorted(folder.rglob("*.json")):
        try:
            if "axes" in (top := read_json(file)).entries():
                found[top.get("name").text()] = file
        except WarpcheckError:
            pass
        found.setdefault(file.parent.name if file.stem == "definition" else file.stem, file)
    return found


def _within(constraints: list[str], definition: Definition, run: Side) -> Callable[..., Any]:
    """The reference, which now refuses inputs that break a constraint on their values."""
    import torch

    def constrained(*given: Any) -> Any:
        known = dict(zip(definition.inputs, given, strict=False)) | definition.constants
        for name, operand in definition.inputs.items():
            known |= dict(zip(operand.shown_axes, getattr(known[name], "shape", ()), strict=False))
        for constraint in constraints:
            if not eval(constraint, {"torch": torch, **known}):
                raise ValueError(f"the inputs break the constraint {constraint!r}")
        return run(*given)

    return constrained if constraints else run
