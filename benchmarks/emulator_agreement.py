"""Do the emulator and a GPU give the same outcome on the same cases?

    python -m benchmarks.emulator_agreement draw FOLDER [PRECISION]   on the emulator; writes cases.jsonl
    python -m benchmarks.emulator_agreement replay FOLDER OUT.jsonl   on the GPU, or else the emulator
    python -m benchmarks.emulator_agreement compare FOLDER OUT.jsonl

Each kernel that a sweep finds in FOLDER gets the search's first small case and a few mixed ones around it,
which vary sizes, dtypes, layouts and values. A case is kept if the emulator passes, fails or refuses it,
and a file if it launches a kernel. Outcomes are the oracle's; a mere warning counts as a pass.
PRECISION is as for `--precision`, and is saved for the replay. A slow kernel gets fewer cases.
A run that is cut short goes on from what it has written.
"""

import json
import math
import os
import sys
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rows import Row, append_row, read_rows
from warpcheck.engine.client import start_server
from warpcheck.execution.devices import choose_device
from warpcheck.execution.workers.channel import Channel
from warpcheck.execution.workers.child import GIB, Child, Limits, Stopped
from warpcheck.formats.batches import find_pairs
from warpcheck.model.address import Address
from warpcheck.model.case import Case
from warpcheck.model.json import from_json, to_json
from warpcheck.model.settings import Request, Settings
from warpcheck.model.vocabulary import Precision

CASES = "cases.jsonl"
MIXED_CASES = 11
DRAWING_SECONDS = 15
"""No mixed case starts after this long. The search for the first case gets three times as long."""
ANSWERS = ("passed", "failed", "refused")
Rows = list[Row]


def main(front: Channel, server: int) -> None:
    """One file, in a process of the fork server's. It mirrors the searcher."""
    from benchmarks.engine import open_executor
    from warpcheck.engine.phases.baseline import PHASE as BASELINE
    from warpcheck.inputs.menu import menu_of
    from warpcheck.inputs.strategies import cases_around, draw_cases
    from warpcheck.model.budget import NETWORK

    request, cases = front.receive()
    with open_executor(request, front, server) as executor:
        rules = executor.log.rules
        # A replayed case has no baseline to make room for it.
        budget = None if cases is None else executor.log.large.at_least(NETWORK)
        end = math.inf
        if cases is None:
            end = executor.clock.now + 3 * DRAWING_SECONDS
            for proposal in chain(*BASELINE.cases(executor.log)):
                # A sample is no whole case, and what follows the baseline only serves a plan.
                is_sample = proposal.budget is not None and proposal.budget.may_sample
                if executor.log.baseline or is_sample or executor.clock.now > end:
                    break
                proposal.run(executor)
            ran = (trial for trial in executor.log if trial.launches)
            first = (executor.log.baseline or next(chain(ran, executor.log))).case
            end = executor.clock.now + DRAWING_SECONDS
            cases = [first, *draw_cases(cases_around(rules, first, menu_of(rules)), MIXED_CASES, 0)]
        rows = []
        for case in cases:
            if executor.clock.now > end:
                break
            outcome = executor.trial(case, budget)
            symptom = outcome.symptom
            rows.append(
                {
                    "case": to_json(case),
                    "outcome": "passed" if symptom and symptom.mild else outcome.status.name.lower(),
                    "kind": symptom and str(symptom.kind),
                    "why": " ".join([symptom.message, *symptom.lines]) if symptom else outcome.reason,
                    "launches": outcome.launches,
                }
            )
    front.send(rows)


def read(path: Path) -> dict[str, Rows]:
    return {entry["file"]: entry["rows"] for entry in read_rows(path)}


def addresses_in(folder: Path) -> dict[str, Address]:
    """As in a sweep, so that the two share their names and builds."""
    return {
        each.name: replace(each.address, shares_builds=True) for each in find_pairs(folder) if each.address
    }


def run_files(
    folder: Path,
    device: str,
    cases: Mapping[str, list[Case] | None],
    precisions: Mapping[str, str | None],
    out: Path,
) -> None:
    """Appends a line for each file as it ends, and leaves out the files that `out` has already."""
    settings = Settings(device=device, device_label=device, seed=0, reports=folder)
    addresses = addresses_in(folder)

    def run_file(name: str) -> Row:
        with (
            TemporaryDirectory() as scratch,  # Some files write their sources where they run.
            closing(Child(server.spawn("benchmarks.emulator_agreement", directory=Path(scratch)))) as child,
        ):
            chosen = replace(settings, precision=from_json(Precision | None, precisions[name]))
            child.send((Request(address=addresses[name], settings=chosen), cases[name]))
            try:
                while not isinstance(rows := child.receive(Limits(180, 8 * GIB)), list):
                    pass
            except Stopped as stopped:
                print(f"{name}: its process {stopped}", file=sys.stderr)
                rows = []
        return {"file": name, "precision": precisions[name], "rows": rows}

    with (
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads,
        start_server() as server,
    ):
        waiting = sorted(cases.keys() - read(out).keys())
        for done in as_completed(threads.submit(run_file, name) for name in waiting):
            append_row(out, done.result())


def drawn(folder: Path) -> dict[str, Rows]:
    return {
        name: [row for row in rows if row["outcome"] in ANSWERS]
        for name, rows in read(folder / CASES).items()
        if any(row["launches"] for row in rows)
    }


def draw(folder: Path, precision: str | None = None) -> None:
    names = addresses_in(folder)
    run_files(folder, "emulator", dict.fromkeys(names), dict.fromkeys(names, precision), folder / CASES)


def replay(folder: Path, out: Path) -> None:
    cases = {name: [from_json(Case, row["case"]) for row in rows] for name, rows in drawn(folder).items()}
    precisions = {entry["file"]: entry.get("precision") for entry in read_rows(folder / CASES)}
    run_files(folder, choose_device("auto")[0], cases, precisions, out)


def compare(folder: Path, out: Path) -> None:
    saved, replayed = drawn(folder), read(out)
    names = [name for name in saved if replayed.get(name)]
    counts: Counter[tuple[str, str]] = Counter()
    for name in names:
        for first, second in zip(saved[name], replayed[name], strict=True):
            counts[first["outcome"], second["outcome"]] += 1
            if first["outcome"] != second["outcome"]:
                print(name, json.dumps(first["case"]))
                for label, row in (("saved", first), ("replayed", second)):
                    print(f"  {label}: {row['outcome']} {row['kind'] or ''} {row['why'][:300]}")
    print(
        f"{len(names)} of {len(saved)} files were replayed; {len(replayed) - len(names)} more gave no answer"
    )
    same, refused = sum(counts[answer, answer] for answer in ANSWERS), counts["refused", "refused"]
    print(f"{same} of {counts.total()} cases agree")
    print(f"{same - refused} of {counts.total() - refused}, leaving out those that both sides refuse")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["draw", folder] | ["draw", folder, _]:
            draw(Path(folder).absolute(), *sys.argv[3:])
        case ["replay" | "compare" as command, folder, out]:
            (replay if command == "replay" else compare)(Path(folder).absolute(), Path(out))
        case _:
            sys.exit(__doc__)
