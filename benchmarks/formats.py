"""How many of a folder's problems get a verdict, each with its own reference as the solution.

    python -m benchmarks.formats FOLDER --results results.jsonl [--cases 10] [--sample 30] [--jobs 16]

It takes each definition's JSON, each `task.yml`, and each `reference.py` beside a `shapes.py`. The
`launch-count` probe is left out, since a reference launches no kernel. Running it again resumes.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.rows import append_row, read_rows
from warpcheck.apps.options import new_run_id, resolve
from warpcheck.engine.client import OutOfTime, Search, start_server
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.address import Address
from warpcheck.model.settings import Request
from warpcheck.model.vocabulary import Severity


def problems(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*")):
        is_definition = file.suffix == ".json" and (file.stem == "definition" or "definitions" in file.parts)
        has_shapes = file.name == "reference.py" and file.with_name("shapes.py").exists()
        if is_definition or has_shapes or file.name == "task.yml":
            yield file


def own_solution(problem: Path, folder: Path) -> Path:
    if problem.suffix == ".json":
        spec = {"language": "python", "entry_point": "main.py::run", "destination_passing_style": False}
        sources = [{"path": "main.py", "content": json.loads(problem.read_bytes())["reference"]}]
        name, text = "solution.json", json.dumps({"spec": spec, "sources": sources})
    elif problem.suffix == ".yml":
        name, text = "submission.py", "from reference import ref_kernel as custom_kernel\n"
    else:
        name, text = "solution.py", problem.read_text()
    (folder / name).write_text(text)
    return folder / name


def measure(problem: Path, server: ForkServer, cases: int, seconds: float) -> dict[str, Any]:
    start = time.monotonic()

    def keep_time(_: object) -> None:
        if time.monotonic() > start + seconds:
            raise OutOfTime(f"it was stopped after {seconds:g} s")

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        settings = resolve({"cases": cases, "seed": 1, "skip-probe": ["launch-count"]}, root)
        address = Address(root=root, file=problem, kernel_file=own_solution(problem, root))
        search = Search(server, Request.of(address, settings), new_run_id(), keep_time, keep_time)
        (result,) = search.carry_out()
    return {
        "problem": str(problem),
        "verdict": str(result.verdict),
        "judged": result.tally.counts["judged"],
        "failures": [
            f"{f.kind}: {f.title}: {f.message}" for f in result.findings if f.severity is Severity.FAIL
        ],
        "problems": result.problems,
        "notes": result.notes,
        "seconds": round(time.monotonic() - start, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--sample", type=int, help="only this many, drawn at random")
    parser.add_argument("--time-limit", type=float, default=300)
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    found = list(problems(given.folder.resolve()))
    chosen = random.Random(0).sample(found, len(found))[: given.sample]
    rows = {row["problem"]: row for row in read_rows(given.results)}
    with ThreadPoolExecutor(given.jobs) as threads, start_server() as server:
        check = partial(measure, server=server, cases=given.cases, seconds=given.time_limit)
        for done in as_completed(threads.submit(check, each) for each in chosen if str(each) not in rows):
            append_row(given.results, row := done.result())
            rows[row["problem"]] = row
            said = " ".join(next(iter([*row["failures"], *row["problems"]]), "").split())[-200:]
            name = Path(row["problem"]).relative_to(given.folder.resolve())
            print(f"{row['verdict']:9} {row['judged']:3} {row['seconds']:5} s  {name}  {said}", flush=True)
    counts = Counter(rows[str(each)]["verdict"] for each in chosen)
    print(f"{len(chosen)} of {len(found)} problems: {dict(counts)}")


if __name__ == "__main__":
    main()
