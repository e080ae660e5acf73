"""Judges a batch of one implementation's cases in a child process, and in another after a CUDA fault."""

import multiprocessing
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor

import torch

from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from benchmarks.rows import Row
from warpcheck.model.case import Case
from warpcheck.model.json import to_json
from warpcheck.model.trial import Status
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.precision import choose_plain_backends


def _new_process() -> Executor:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return ProcessPoolExecutor(1, context)


class Runner(threading.local):
    """Each thread that uses it has a process of its own."""

    def __init__(self, new_process: Callable[[], Executor] = _new_process) -> None:
        self._new_process = new_process
        self._process: Executor | None = None

    def judge(self, batch: Row) -> Row:
        counts: Counter[str] = Counter()
        failures, began = [], time.monotonic()
        left: list[Case] | None = None
        while True:
            process = self._process or self._new_process()
            # A process that crashed or raised is not used again.
            self._process = None
            more_counts, more_failures, left = process.submit(_judge, batch, left).result()
            counts.update(more_counts)
            failures += more_failures
            if left is None:
                break
            process.shutdown()
        self._process = process
        return batch | {"counts": counts, "failures": failures, "seconds": round(time.monotonic() - began, 1)}


def _judge(batch: Row, cases: list[Case] | None) -> tuple[Counter[str], list[Row], list[Case] | None]:
    """The counts, the failures and, after a crash, the cases that are left. Given none, it draws them."""
    torch.set_num_threads(1)
    choose_plain_backends()
    if batch["set"] == "compiled":
        torch.compiler.reset()
    entry = next(entry for entry in SETS[batch["set"]]() if entry.name == batch["name"])
    trial = Trial(entry, batch["device"])
    counts: Counter[str] = Counter()
    failures = []
    if cases is None:
        cases = trial.cases(batch["cases"], batch["seed"])
    for done, case in enumerate(cases, 1):
        outcome = trial.run(case)
        symptom = outcome.symptom
        counts["warned" if symptom and symptom.mild else outcome.status.name.lower()] += 1
        counts["judged"] += outcome.judged
        if case.dtype == "float32" and (outcome.judged or outcome.status is Status.VACUOUS):
            counts["float32"] += 1
            counts["float32 vacuous"] += not outcome.judged
        if symptom and not symptom.mild:
            failures.append({"case": to_json(case), "ratio": symptom.ratio, "message": symptom.message})
            if symptom.kind is Kind.CRASH:
                return counts, failures, cases[done:]
    return counts, failures, None
