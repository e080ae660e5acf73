"""A reference and a solution that both call their class `Model`, as on kernelbench.com."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from warpcheck.formats.base import Subject, spaces_of
from warpcheck.formats.benchmark import Referee, Rule, solution_name
from warpcheck.formats.exported import running_lines
from warpcheck.formats.pair_format import PairFormat, parts_of
from warpcheck.formats.running import text_of
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.listed import Listed, with_cast_outputs, with_fixed_dtypes, with_listed
from warpcheck.model.space import Rules

if TYPE_CHECKING:
    from warpcheck.formats.models import Models

_SOLUTION = re.compile(r"(?:(?P<run>.*)_)?solution[^.]*\.py(\.txt)?")
_WHOLE_PAIR = {"Model", "ModelNew", "get_inputs"}
_RUN_FILE = re.compile(r"problem_\d+_.*kernel\.py")


def has_two_models(address: Address) -> bool:
    """KernelBench's run files and records must define `ModelNew`, so there a `Model` is a mere copy."""
    file = address.kernel_file
    if file is None or address.kernel_source is not None or _RUN_FILE.search(file.name):
        return False
    text = text_of(file)
    return "ModelNew" not in text and (
        "Model" in parts_of(text) or address.file.with_name("shapes.py").is_file()
    )


class ModelsFormat(PairFormat):
    def is_only_a_kernel(self, text: str) -> bool:
        return "ModelNew" not in text

    def problem_of(self, solution: Path, references: Path | None = None) -> Path | None:
        named = _SOLUTION.fullmatch(solution.name)
        if not named or parts_of(text_of(solution)) >= _WHOLE_PAIR:
            return None
        folders = [solution.parent]
        if references is not None:
            # A published run's name ends in that of its problem's folder.
            problems = sorted(references.absolute().iterdir()) if references.is_dir() else []
            folders = [
                *(each for each in problems if (named["run"] or "").endswith(each.name)),
                references.absolute(),
            ]
        files = (folder / "reference.py" for folder in folders)
        found = next((file for file in files if "Model" in parts_of(text_of(file))), None)
        if found is None and named["run"] and "Model" in parts_of(text_of(solution)):
            where = (
                f"in {references}" if references else "beside it; name the problems' folder with --references"
            )
            raise WarpcheckError(f"{solution}: found no reference.py for it {where}")
        return found

    def companions(self, address: Address) -> list[Path]:
        return [address.file.with_name(name) for name in ("shapes.py", "problem.yaml", "check.py")]

    def example(self, address: Address) -> "Models":
        from warpcheck.formats.models import Models

        return Models(address)

    def load(self, address: Address) -> list[Subject]:
        models = self.example(address)
        subject = self.subject(address, models)
        space = with_cast_outputs(with_fixed_dtypes(spaces_of(subject)[""]))
        rules, notes = Rules(space), list(subject.notes)
        listed: list[Listed] = []
        for shape in models.shapes:
            dims = {name: shape.get(name, size) for name, size in rules.nominal.items()}
            constants = {name: knob.value for name, knob in models.recipe.knobs.items()}
            if rules.allows(dims) and shape.items() <= (constants | rules.known(dims)).items():
                listed.append((dims, {}))
            else:
                notes.append(f"the listed shape {shape} is not tried: it changes a size that stays fixed")
        notes += [
            f"`{key}` keeps the reference's value: a shape sets only whole numbers" for key in models.unset
        ]
        target = replace(subject.target, space=with_listed(space, listed) if listed else space)
        name = (
            solution_name(address, address.file.parent.name)
            if address.file.stem == "reference"
            else subject.name
        )
        return [replace(subject, name=name, target=target, notes=tuple(notes))]

    def loading_lines(self, address: Address, imports: set[str]) -> list[str]:
        script = self.example(address).kernel_script()
        return ["names = {}", *running_lines(script, None, address.root, imports), 'kernel = names["Model"]']

    def explain(self, address: Address) -> str:
        raise WarpcheckError(
            f"{address.kernel_file} defines no `ModelNew`, which the explained file would need"
        )

    def rule_name(self, address: Address) -> str:
        return "kernelbench.com"

    def rule(self, address: Address, referee: Referee) -> Rule:
        from warpcheck.formats.models_rule import SiteRule

        return SiteRule(self.example(address), referee)
