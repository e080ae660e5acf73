"""Judges a batch of one implementation's cases in a child process, and in another after a CUDA fault."""

import math
import multiprocessing
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import NamedTuple

import torch

from benchmarks.calibration.sets import SETS
from benchmarks.calibration.trial import Trial
from benchmarks.rows import Row
from warpcheck.model.case import Case
from warpcheck.model.json import to_json
from warpcheck.model.trial import Status
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.precision import choose_plain_backends

_LONGEST_REFUSAL = 400


def _new_process() -> Executor:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return ProcessPoolExecutor(1, context)


class Runner(threading.local):
    """Each thread that uses it has a process of its own."""

    def __init__(self, new_process: Callable[[], Executor] = _new_process, end: float = math.inf) -> None:
        """No case begins after `end`, by `time.monotonic`."""
        self._new_process, self._end = new_process, end
        self._process: Executor | None = None

    def judge(self, batch: Row) -> Row | None:
        """None if the time ran out before it began."""
        if time.monotonic() >= self._end:
            return None
        counts: Counter[str] = Counter()
        refusals: Counter[str] = Counter()
        failures, began = [], time.monotonic()
        left: list[Case] | None = None
        while True:
            process = self._process or self._new_process()
            # A process that crashed or raised is not used again.
            self._process = None
            part = process.submit(_judge, batch, left, self._end).result()
            counts.update(part.counts)
            refusals.update(part.refusals)
            failures += part.failures
            left = part.left
            if left is None:
                break
            process.shutdown()
        self._process = process
        seconds = round(time.monotonic() - began, 1)
        return batch | {"counts": counts, "failures": failures, "refusals": refusals, "seconds": seconds}


class _Part(NamedTuple):
    """What one process made of a batch."""

    counts: Counter[str]
    failures: list[Row]
    refusals: Counter[str]
    left: list[Case] | None = None
    """After a crash, the cases that it did not reach."""


def _judge(batch: Row, cases: list[Case] | None, end: float) -> _Part:
    """Given no cases, it draws them."""
    torch.set_num_threads(1)
    choose_plain_backends()
    if batch["set"] == "compiled":
        torch.compiler.reset()
    entry = next(entry for entry in SETS[batch["set"]]() if entry.name == batch["name"])
    trial = Trial(entry, batch["device"])
    counts: Counter[str] = Counter()
    refusals: Counter[str] = Counter()
    failures = []
    if cases is None:
        cases = trial.cases(batch["cases"], batch["seed"])
    for done, case in enumerate(cases, 1):
        if time.monotonic() >= end:
            counts["cut off"] = len(cases) - done + 1
            break
        outcome = trial.run(case)
        if outcome.status is Status.REFUSED:
            refusals[outcome.reason[:_LONGEST_REFUSAL]] += 1
        symptom = outcome.symptom
        counts["warned" if symptom and symptom.mild else outcome.status.name.lower()] += 1
        counts["judged"] += outcome.judged
        if case.dtype == "float32" and (outcome.judged or outcome.status is Status.VACUOUS):
            counts["float32"] += 1
            counts["float32 vacuous"] += not outcome.judged
        if symptom and not symptom.mild:
            failures.append({"case": to_json(case), "ratio": symptom.ratio, "message": symptom.message})
            if symptom.kind is Kind.CRASH:
                return _Part(counts, failures, refusals, cases[done:])
    return _Part(counts, failures, refusals)
