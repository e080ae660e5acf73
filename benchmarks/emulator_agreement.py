"""Do the emulator and a GPU give the same outcome on the same cases?

    python -m benchmarks.emulator_agreement draw FOLDER              on the emulator; writes cases.json
    python -m benchmarks.emulator_agreement replay FOLDER OUT.json   on the GPU, or else the emulator
    python -m benchmarks.emulator_agreement compare FOLDER OUT.json

FOLDER/list.txt names pair files. Each gets the search's first small case and a few mixed ones around it,
which vary sizes, dtypes, layouts and values. A case is kept if the emulator passes, fails or refuses it,
and a file if it launches a kernel. Outcomes are the oracle's; a mere warning counts as a pass.
"""

import json
import os
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from warpcheck.core.address import Address
from warpcheck.core.case import Case
from warpcheck.core.settings import Settings
from warpcheck.devices import choose_device
from warpcheck.search.client import start_server
from warpcheck.search.order import Order
from warpcheck.workers.channel import Channel
from warpcheck.workers.child import GIB, Child, Limits, Stopped
from warpcheck.workers.spawning import Spawner

MIXED_CASES = 11
ANSWERS = ("passed", "failed", "refused")
Rows = list[dict[str, Any]]


def main(front: Channel, server: int) -> None:
    """One file, in a process of the fork server's. It mirrors the searcher."""
    from warpcheck.core.space import Rules
    from warpcheck.core.vocabulary import Precision
    from warpcheck.generate.menu import menu_of
    from warpcheck.generate.strategies import cases_around, draw_cases
    from warpcheck.loading.load import load_subjects
    from warpcheck.loading.subject import spaces_of
    from warpcheck.oracle.precision import turn_tf32_off
    from warpcheck.search.anchor import find_anchor
    from warpcheck.search.clock import Clock
    from warpcheck.search.expectations import Expectations
    from warpcheck.search.runner import Runner
    from warpcheck.search.searcher import prepare_process
    from warpcheck.workers.pool import WorkerPool
    from warpcheck.workers.setup import Setup

    order, cases = front.receive()
    spawner = Spawner(socket.socket(fileno=server), freeze_environment=True)
    prepare_process(order)
    (subject,) = load_subjects(order.address)
    turn_tf32_off()
    device, rules, clock = order.settings.device, Rules(spaces_of(subject)[""]), Clock(front)
    clock.start(subject.name, None)
    setup = Setup(address=order.address, device=device, gpu=0, memory=None)
    expectations = Expectations(
        subject.target, rules, order.address.file, Precision.FLOAT32, device == "cuda"
    )
    with closing(WorkerPool(spawner, setup, clock.wait)) as pool:
        runner = Runner(expectations, pool, clock, device)
        if cases is None:
            search = find_anchor(runner, Case(dims=rules.nominal, dtype=rules.dtypes[0]))
            first = search.anchor or next(iter(search.tried.values()))[0]
            cases = [first, *draw_cases(cases_around(rules, first, menu_of(rules)), MIXED_CASES, 0)]
        rows = []
        for case in cases:
            outcome = runner.run(case)
            symptom = outcome.symptom
            rows.append(
                {
                    "case": case.to_json(),
                    "outcome": "passed" if symptom and symptom.mild else outcome.status.name.lower(),
                    "kind": symptom and str(symptom.kind),
                    "why": " ".join([symptom.message, *symptom.lines]) if symptom else outcome.reason,
                    "launches": outcome.launches,
                }
            )
    front.send(rows)


def listed(folder: Path) -> dict[str, Path]:
    return {Path(line).name: folder / line for line in (folder / "list.txt").read_text().splitlines()}


def run_files(folder: Path, device: str, cases: dict[str, list[Case] | None]) -> dict[str, Rows]:
    settings = Settings(device=device, device_label=device, seed=0, reports=folder)

    def run_file(name: str) -> Rows:
        with closing(Child(server.spawn("benchmarks.emulator_agreement"))) as child:
            child.send(
                (
                    Order(address=Address(root=folder, file=listed(folder)[name]), settings=settings),
                    cases[name],
                )
            )
            try:
                while not isinstance(rows := child.receive(Limits(180, 8 * GIB), lambda _: None), list):
                    pass
            except Stopped as stopped:
                print(f"{name}: its process {stopped}", file=sys.stderr)
                return []
            return rows

    with (
        start_server() as server,
        TemporaryDirectory() as scratch,
        chdir(scratch),  # Some files write their sources where they run.
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads,
    ):
        return dict(zip(cases, threads.map(run_file, cases), strict=True))


def draw(folder: Path) -> None:
    """Files that cases.json has already are left as they are."""
    path = folder / "cases.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    names = sorted(listed(folder).keys() - saved.keys())
    for name, rows in run_files(folder, "emulator", dict.fromkeys(names)).items():
        if any(row["launches"] for row in rows):
            saved[name] = [row for row in rows if row["outcome"] in ANSWERS]
    path.write_text(json.dumps(saved))


def replay(folder: Path, out: Path) -> None:
    saved = json.loads((folder / "cases.json").read_text())
    cases = {name: [Case.from_json(row["case"]) for row in rows] for name, rows in saved.items()}
    out.write_text(json.dumps(run_files(folder, choose_device("auto")[0], dict(cases))))


def compare(folder: Path, out: Path) -> None:
    saved, replayed = json.loads((folder / "cases.json").read_text()), json.loads(out.read_text())
    counts: Counter[str] = Counter()
    for name in filter(replayed.get, saved):
        counts["files"] += 1
        for first, second in zip(saved[name], replayed[name], strict=True):
            same = first["outcome"] == second["outcome"]
            counts["same" if same else "different"] += 1
            if not same:
                print(name, json.dumps(first["case"]))
                for label, row in (("saved", first), ("replayed", second)):
                    print(f"  {label}: {row['outcome']} {row['kind'] or ''} {row['why'][:300]}")
    print(dict(counts), f"of {len(saved)} files")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["draw", folder]:
            draw(Path(folder).absolute())
        case ["replay" | "compare" as command, folder, out]:
            (replay if command == "replay" else compare)(Path(folder).absolute(), Path(out))
        case _:
            sys.exit(__doc__)
