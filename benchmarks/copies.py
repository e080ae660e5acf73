"""Checks each of a folder's KernelBench-style problems against a copy of its own `Model`.

    python -m benchmarks.copies FOLDER --results results.jsonl [--jobs N] [--copy exact|scaled]

An exact copy should get 50 judged cases and no finding. With its output scaled by 1.01, it should get a
mismatch, and its check ends there. A second run with the same results file carries on where the first
stopped. The files are run as they are, so give it only files that you trust.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty, SimpleQueue

from benchmarks.rows import Row, append_row, read_rows
from warpcheck.engine.client import Search, start_server
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.events import Event, Found
from warpcheck.model.json import to_json
from warpcheck.model.settings import Request, Settings
from warpcheck.model.vocabulary import Kind

CASES = 50
COPIES = {
    "exact": "ModelNew = Model",
    "scaled": """
import torch
from torch.utils._pytree import tree_map_only

class ModelNew(Model):
    def forward(self, *inputs):
        outputs = super().forward(*inputs)
        return tree_map_only(torch.Tensor, lambda y: y * 1.01 if y.is_floating_point() else y, outputs)
""",
}


def stop_at_mismatch(event: Event) -> None:
    if isinstance(event, Found) and event.finding.kind is Kind.MISMATCH:
        raise WarpcheckError("stopped at its first mismatch")


def check(server: ForkServer, file: Path, copy: str) -> Row:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as reports:
        settings = Settings(
            device="emulator",
            device_label="the CPU",
            seed=1,
            reports=Path(reports),
            cases=CASES,
            skip_probes=("launch-count",),
        )
        address = Address(root=file.parent, file=file, kernel_source=COPIES[copy])
        request = Request(address=address, settings=settings)
        (result,) = Search(server, request, "copies", stop_at_mismatch).carry_out()
    return {**to_json(result), "copy": copy, "seconds": round(time.monotonic() - start, 1)}


def work(waiting: SimpleQueue[tuple[Path, str]], results: Path) -> None:
    with start_server() as server:
        while True:
            try:
                file, copy = waiting.get_nowait()
            except Empty:
                return
            append_row(results, check(server, file, copy))


def is_as_expected(row: Row) -> bool:
    if row["copy"] == "exact":
        return row["cases"]["judged"] >= CASES and not row["findings"]
    return any(finding["kind"] == "mismatch" for finding in row["findings"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--copy", choices=COPIES, help="both by default")
    arguments = parser.parse_args()
    done = {(row["target"], row["copy"]) for row in read_rows(arguments.results)}
    waiting: SimpleQueue[tuple[Path, str]] = SimpleQueue()
    # The last level holds whole networks, which should not be left to run alone at the end.
    for file in sorted(arguments.folder.absolute().rglob("*.py"), reverse=arguments.jobs > 1):
        for copy in COPIES:
            if (file.stem, copy) not in done and arguments.copy in (copy, None):
                waiting.put((file, copy))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for job in [pool.submit(work, waiting, arguments.results) for _ in range(arguments.jobs)]:
            job.result()
    for copy in COPIES:
        rows = [row for row in read_rows(arguments.results) if row["copy"] == copy]
        print(f"{copy}: {sum(map(is_as_expected, rows))} of {len(rows)} as expected")
        for row in (row for row in rows if not is_as_expected(row)):
            kinds = [finding["kind"] for finding in row["findings"]]
            print(f"  {row['target']}: {row['verdict']}, {row['cases']['judged']} judged, findings {kinds}")


if __name__ == "__main__":
    main()
