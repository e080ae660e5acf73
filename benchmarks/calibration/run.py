"""Counts the oracle's false alarms: `python -m benchmarks.calibration --help`. Exits 1 if there is one."""

import argparse
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from warpcheck.core.case import Case
from warpcheck.core.outcome import Outcome, Status
from warpcheck.oracle.precision import turn_tf32_off

_SHOWN = 3
_CASES_A_DRAW = 500


def _describe(case: Case, outcome: Outcome) -> str:
    assert outcome.symptom is not None
    recipe = f"{case.dtype} {dict(case.dims)} {dict(case.values)} seed={case.seed}"
    return (
        f"    {outcome.symptom.kind}, {outcome.symptom.ratio:.3g} times: {outcome.symptom.message}; {recipe}"
    )


def measure(options: argparse.Namespace, group: str, name: str) -> Counter[str]:
    torch.set_num_threads(1)
    turn_tf32_off()
    if group == "compiled":
        torch.compiler.reset()
    trial = Trial(next(entry for entry in SETS[group]() if entry.name == name), options.device)
    counts: Counter[str] = Counter()
    lines = []
    for start in range(0, options.cases, _CASES_A_DRAW):
        for case in trial.cases(min(_CASES_A_DRAW, options.cases - start), options.seed + start * 1000):
            outcome = trial.run(case)
            is_warning = outcome.symptom is not None and outcome.symptom.mild
            counts["warned" if is_warning else outcome.status.name.lower()] += 1
            counts["judged"] += outcome.judged
            if case.dtype == "float32" and (outcome.judged or outcome.status is Status.VACUOUS):
                counts["float32"] += 1
                counts["float32 vacuous"] += not outcome.judged
            if outcome.failed_badly:
                lines.append(_describe(case, outcome))
    print("\n".join([f"{name:34} {_summary(counts)}", *lines[:_SHOWN]]), flush=True)
    return counts


def _summary(counts: Counter[str]) -> str:
    shown = (f"{counts[key]:,} {key}" for key in ("judged", "failed", "warned", "refused", "rejected"))
    return (
        f"{', '.join(shown)}; {counts['float32 vacuous'] / max(counts['float32'], 1):.1%} of float32 vacuous"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=["tuning", "held-out"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="where the kernels run")
    parser.add_argument("--cases", type=int, default=200, help="for each implementation")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of implementations' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU")
    if "cuda" in options.sets and options.device != "cuda":
        parser.error("the cuda set needs --device cuda: on the CPU its two sides are the same code")
    totals = {}
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for group in options.sets:
            names = [entry.name for entry in SETS[group]() if any(p in entry.name for p in options.only)]
            each = (pool.map if options.jobs > 1 else map)(partial(measure, options, group), names)
            totals[f"{group} ({len(names)} implementations)"] = sum(each, Counter())
    for group, counts in totals.items():
        print(f"{group:34} {_summary(counts)}")
    return int(any(counts["failed"] for counts in totals.values()))
