"""Counts the oracle's false alarms: `python -m benchmarks.calibration --help`. Exits 1 if there is one.

Cases are judged in batches, a round of all implementations at a time. A run that is cut short goes on from
what `--out` holds, and the table covers all of that file.
"""

import argparse
import math
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.calibration.batch import Runner
from benchmarks.calibration.entry import Entry
from benchmarks.calibration.library_faults import known_fault
from benchmarks.calibration.sets import NEED_A_GPU, SETS
from benchmarks.rows import Row, append_row, read_rows

_BATCH = 500
_BATCH_KEYS = ("set", "name", "device", "seed", "cases")
_SHOWN = ("judged", "failed", "false", "warned", "refused", "rejected", "cut off")


def chosen(options: argparse.Namespace) -> list[tuple[str, Entry]]:
    entries = ((group, entry) for group in options.sets for entry in SETS[group]())
    return [(group, entry) for group, entry in entries if any(part in entry.name for part in options.only)]


def batches(options: argparse.Namespace) -> list[Row]:
    names = [(group, entry.name) for group, entry in chosen(options)]
    done = {tuple(row[key] for key in _BATCH_KEYS) for row in read_rows(options.out)}
    wanted = (
        (group, name, options.device, options.seed + start * 1000, min(_BATCH, options.cases - start))
        for start in range(0, options.cases, _BATCH)
        for group, name in names
    )
    return [dict(zip(_BATCH_KEYS, batch, strict=True)) for batch in wanted if batch not in done]


def measure(options: argparse.Namespace) -> int:
    """Returns the number of batches that could not be judged."""
    runner, lost = Runner(end=time.monotonic() + options.seconds), 0
    with ThreadPoolExecutor(options.jobs) as threads:
        try:
            asked = {threads.submit(runner.judge, batch): batch for batch in batches(options)}
            for done in as_completed(asked):
                if (error := done.exception()) is not None:
                    print(asked[done], *traceback.format_exception(error), sep="\n", flush=True)
                    lost += 1
                elif (row := done.result()) is not None:
                    append_row(options.out, row)
        finally:
            threads.shutdown(cancel_futures=True)
    return lost


def false_alarms(row: Row) -> list[Row]:
    return [failure for failure in row["failures"] if known_fault(row["name"], failure) is None]


def report(rows: list[Row]) -> None:
    groups: dict[str, list[Row]] = defaultdict(list)
    known = Counter(known_fault(row["name"], failure) for row in rows for failure in row["failures"])
    for fault in filter(None, known):
        print(f"{known[fault]} failures of {fault.name} are its library's fault: {fault.cause}")
    for row in rows:
        groups[f"{row['set']} on {row['device']}"].append(row)
        for failure in false_alarms(row):
            recipe = {key: value for key, value in failure["case"].items() if value}
            print(f"{row['name']} on {row['device']}, {failure['ratio']:.3g} times: {failure['message']}")
            print(f"  {recipe}")
        for reason, count in Counter(row.get("refusals")).most_common(1):
            print(f"{row['name']} on {row['device']} refused {count:,} cases: {reason}")
    for group, own in (*groups.items(), ("all", rows)):
        counts = sum((Counter(row["counts"]) for row in own), Counter())
        counts["false"] = sum(len(false_alarms(row)) for row in own)
        shown = (f"{counts[key]:,} {key}" for key in _SHOWN)
        vacuous = counts["float32 vacuous"] / max(counts["float32"], 1)
        implementations = len({row["name"] for row in own})
        print(f"{group:17} {implementations:3} implementations: {', '.join(shown)}; ", end="")
        print(f"{vacuous:.1%} of float32 vacuous")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=["tuning", "held-out"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="where the kernels run")
    parser.add_argument("--cases", type=int, default=200, help="for each implementation")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of implementations' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--seconds",
        type=float,
        default=math.inf,
        help="begin no case after this time. A batch that it cuts off keeps its row, and is not run again",
    )
    options = parser.parse_args()
    needed = {module for _, entry in chosen(options) for module in entry.needs}
    if missing := sorted(module for module in needed if find_spec(module) is None):
        parser.error(
            f"cannot import {', '.join(missing)}. The 16-bit sets need the packages triton, einops, fla-core "
            "and liger-kernel: install them, or choose other implementations with --only"
        )
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU")
    if NEED_A_GPU & set(options.sets) and options.device != "cuda":
        parser.error("libraries' kernels need --device cuda: on the CPU both sides may be the same code")
    lost = measure(options)
    rows = read_rows(options.out)
    report(rows)
    if lost:
        print(f"{lost} batches ended with an error. The same command tries them again.")
        return 2
    return int(any(map(false_alarms, rows)))
