"""Carries saved failures between the reports folder and a check, which may run on another machine."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from warpcheck.apps.sweep.task import SWEEP_RUN, Answer, Kept, Row, Task
from warpcheck.model.address import Address
from warpcheck.store import failures
from warpcheck.store.addresses import is_same_code
from warpcheck.toolchain.keys import digest

# File systems allow 255 bytes.
_MOST_NAME_BYTES = 200


def fitting_name(name: str) -> str:
    """`name`, cut where it is too long for a folder. Different names stay different."""
    encoded = name.encode(errors="backslashreplace")
    if len(encoded) <= _MOST_NAME_BYTES:
        return encoded.decode()
    return f"{encoded[:_MOST_NAME_BYTES].decode(errors='ignore')}-{digest(encoded)[:8]}"


def run_of(out: Path, reports: Path) -> str:
    """Sweeps that share a folder of reports must not replace each other's failures."""
    out = out.resolve()
    return SWEEP_RUN if reports.resolve() == out / "reports" else f"{SWEEP_RUN}-{digest(str(out))[:12]}"


def kept_failures(reports: Path, name: str) -> list[Kept]:
    """A kernel's failures that a person accepted, or that another command saved.

    Those that a sweep saved are not replayed: they belong to the row being replaced, or to another sweep.
    """
    kept = []
    for saved in failures.of_target(reports, name):
        with suppress(OSError):
            if not saved.run.startswith(SWEEP_RUN) or saved.finding.accepted is not None:
                kept.append((saved, saved.tensors()))
    return kept


def lay_out_failures(task: Task, address: Address, reports: Path) -> None:
    """Copy the kept failures for a check at `address`. An acceptance holds only for the code it names."""
    for saved, tensors in task.saved:
        moved = address if is_same_code(saved.address, task.address) else saved.address
        parent = failures.target_folder(reports, saved.finding.target)
        folder = failures.save(replace(saved, folder=parent, address=moved), tensors)
        if saved.finding.accepted is not None:
            failures.accept(folder, saved.finding.accepted)


def acceptances(reports: Path, name: str) -> list[str]:
    """Which of a kernel's failures are accepted. Its verdict depends on them."""
    files = failures.target_folder(reports, name).glob(f"*/{failures.ACCEPTED}")
    return sorted(file.parent.name for file in files)


def has_moved(reports: Path, name: str, run: str, address: Address) -> bool:
    """Whether a kernel's failures name files other than its own, and so could not be replayed."""
    own = next((saved for saved in failures.of_target(reports, name) if saved.is_replaced_by(run)), None)
    return own is not None and not is_same_code(own.address, address)


def discard_failures(reports: Path, name: str, run: str) -> None:
    for earlier in failures.failure_folders(failures.target_folder(reports, name)):
        failures.discard_if_from(earlier, run)


def save_failures(task: Task, answer: Answer) -> Row:
    """The answer's row, with the paths at which its findings now lie."""
    discard_failures(task.settings.reports, task.name, task.run)
    folder = failures.target_folder(task.settings.reports, task.name)
    paths = []
    for finding, tensors in answer.failures:
        failure = failures.SavedFailure(
            folder=folder,
            finding=finding,
            address=replace(task.address, name=finding.target),
            run=task.run,
            precision=task.settings.precision,
        )
        paths.append(str(failures.save(failure, tensors)))
    return with_paths(answer.row, paths)


def with_paths(row: Row, paths: list[str] | list[None]) -> Row:
    of_targets = [finding for target in row.get("targets", ()) for finding in target["findings"]]
    for findings in (row["findings"], of_targets):
        for finding, path in zip(findings, paths, strict=False):
            finding["path"] = path
    return row
