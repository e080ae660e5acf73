"""A `task.yml` with a submission."""

import re
from contextlib import suppress
from pathlib import Path

from warpcheck.formats.base import Side, Subject
from warpcheck.formats.benchmark import Benchmark, Referee, Rule, precision_within, solution_name
from warpcheck.formats.exported import path_expression, running_lines
from warpcheck.formats.pair_format import kernel_elsewhere
from warpcheck.formats.running import make_importable, text_of
from warpcheck.formats.script import read_script
from warpcheck.formats.tasks.modules import Modules, is_judged_by_its_check
from warpcheck.formats.tasks.snippets import JUDGED, RESTORED
from warpcheck.formats.tasks.task import Task, read_task
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.target import Target

_DEFINES_KERNEL = re.compile(r"^(def custom_kernel\b|custom_kernel *=)", re.MULTILINE)
_HAS_KERNEL = re.compile(r"__global__|cpp_extension|@triton\b")
_PLAIN_PYTORCH = {"launch-count": "a submission may be plain PyTorch"}
_RTOL = re.compile(r"\brtol\s*=\s*(\d*\.?\d+(?:[eE]-?\d+)?)")
_BY_ITS_CHECK = "its `check_implementation` never asks `ref_kernel`, so that check judges each case"


class TaskFormat(Benchmark):
    suffixes = (".yml", ".yaml")

    def import_folders(self, address: Address) -> list[Path]:
        return address.folders

    def problem_of(self, solution: Path, references: Path | None = None) -> Path | None:
        if solution.suffix != ".py" or solution.name.startswith(
            ("template", "reference", "test_", "conftest")
        ):
            return None
        folders = [references.absolute()] if references else solution.parents[:3]
        task = next((folder / "task.yml" for folder in folders if (folder / "task.yml").is_file()), None)
        is_solution = task and (
            solution.name.startswith("submission") or _DEFINES_KERNEL.search(text_of(solution))
        )
        return task if is_solution else None

    def companions(self, address: Address) -> list[Path]:
        with suppress(WarpcheckError):
            return list(read_task(address.file).modules.values())
        return []

    def load(self, address: Address) -> list[Subject]:
        from warpcheck.formats.tasks.space import task_spaces

        task, modules = self._loaded(address)
        spaces, notes = task_spaces(task, modules)
        stated = map(float, _RTOL.findall(text_of(task.modules["reference"])))
        precision, said = precision_within(min(stated, default=None))
        target = Target(
            reference=modules.reference(),
            kernel=kernel_elsewhere,
            space=spaces if len(spaces) > 1 else next(iter(spaces.values())),
            precision=precision,
            waive={} if _HAS_KERNEL.search(text_of(_submission(address))) else _PLAIN_PYTORCH,
        )
        subject = Subject(
            name=solution_name(address, task.path.parent.name),
            target=target,
            has_kernel=False,
            promises_streams=False,
            notes=(*notes, *said, *[_BY_ITS_CHECK] * is_judged_by_its_check(task)),
        )
        return [subject]

    def load_kernel(self, address: Address) -> tuple[Side, Side]:
        _, modules = self._loaded(address)
        return modules.reference(), modules.kernel()

    def loading_lines(self, address: Address, imports: set[str]) -> list[str]:
        task, script = read_task(address.file), read_script(_submission(address), None, WarpcheckError)
        imports |= {"import shutil", "import tempfile"}
        lines = ["folder = Path(tempfile.mkdtemp())", "sys.path.insert(0, str(folder))"]
        for name, file in task.modules.items():
            lines.append(f"shutil.copy({path_expression(file, address.root)}, folder / {f'{name}.py'!r})")
        lines += ["names = {}", *running_lines(script, None, address.root, imports)]
        call = 'names["custom_kernel"](restored(data))'
        if is_judged_by_its_check(task):
            lines += ["from reference import check_implementation", JUDGED]
            call = 'judged(names["custom_kernel"], check_implementation, data)'
        return [*lines, RESTORED, f"kernel = lambda data: {call}"]

    def rule_name(self, address: Address) -> str:
        return "GPU MODE"

    def rule(self, address: Address, referee: Referee) -> Rule:
        from warpcheck.formats.tasks.rule import apply_rule

        task, modules = self._loaded(address)
        return lambda: apply_rule(task, modules, referee)

    def _loaded(self, address: Address) -> tuple[Task, Modules]:
        task = read_task(address.file)
        make_importable(address.folders, address.projects)
        return task, Modules(task, _submission(address))


def _submission(address: Address) -> Path:
    if address.kernel_file is None:
        raise WarpcheckError(f"{address.file} is a task; name a submission after it")
    return address.kernel_file
