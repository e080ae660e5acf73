"""Judges an entry in this process, with the engine's own cases, reference runs and oracle."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import warpcheck as wc
from benchmarks.calibration.entry import Entry
from benchmarks.calibration.sixteen_bit import spaces
from warpcheck.inputs.layouts import lay_out
from warpcheck.inputs.menu import menu_of
from warpcheck.inputs.noise import derive_seed
from warpcheck.inputs.reach import gradable
from warpcheck.inputs.strategies import cases_around, draw_cases
from warpcheck.inputs.tensors import Call
from warpcheck.model.budget import LARGE
from warpcheck.model.case import Case
from warpcheck.model.space import Rules
from warpcheck.model.trial import Outcome, Status, Symptom
from warpcheck.model.vocabulary import Kind, Precision
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.judge import judge
from warpcheck.oracle.outputs import Outputs, flatten, gradients
from warpcheck.oracle.watch import TooCostly


class Trial:
    def __init__(
        self, entry: Entry, device: str = "cpu", precision: Precision = Precision.FLOAT32, **options: Any
    ) -> None:
        """`options` are those of a `Target`."""
        self._entry, self._device, self._rules = entry, torch.device(device), Rules(entry.space)
        target = wc.Target(reference=entry.reference, kernel=entry.kernel, space=entry.space, **options)
        self._expectations = Expectations(target, self._rules, Path(__file__), precision, has_gpu=False)
        self.nominal = Case(dims=self._rules.nominal, dtype="float32")

    def cases(self, count: int, seed: int) -> list[Case]:
        """Half are float32, and a third have gradients, unless the kernel is for 16 bits only."""
        rules = self._rules
        if rules.dtypes == spaces.DTYPES:
            return spaces.promised_cases(rules, count, derive_seed(seed, self._entry.name))
        strategy = cases_around(rules, self.nominal, menu_of(rules))
        dtypes = ("float32", "float16", "float32", "bfloat16", "float32", "float64", "float32", "bfloat16")
        return [
            replace(case, dtype=dtypes[place % len(dtypes)], grads=() if place % 3 else gradable(rules))
            for place, case in enumerate(draw_cases(strategy, count, derive_seed(seed, self._entry.name)))
        ]

    def run(self, case: Case) -> Outcome:
        budget = LARGE["emulator"]
        try:
            expected = self._expectations.expect(self._expectations.call(case, budget), budget)
        except (Exception, TooCostly) as error:
            return Outcome(Status.REJECTED, repr(error))
        if any(truth.isnan().any() for truth in expected.runs.truth.values()):
            return Outcome(Status.REJECTED, "the reference gives NaN")
        try:
            got = _call(self._entry.kernel, expected.call, self._device)
        except Exception as error:
            if has_lost_context(self._device):
                return Outcome(Status.FAILED, symptom=Symptom(Kind.CRASH, str(error).splitlines()[0]))
            return Outcome(Status.REFUSED, repr(error))
        inputs = [value for value in expected.call.arguments.values() if isinstance(value, torch.Tensor)]
        return judge(got, expected.runs, expected.arithmetic, inputs)


def has_lost_context(device: torch.device) -> bool:
    if device.type == "cuda":
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return True
    return False


def _call(kernel: Callable[..., Any], call: Call, device: torch.device) -> Outputs:
    arguments = {name: lay_out(value, call.layouts[name], device) for name, value in call.arguments.items()}
    leaves = {name: arguments[name].requires_grad_() for name in call.case.grads}
    outputs = flatten(kernel(*arguments.values()))
    if call.upstream:
        upstream = [values.to(outputs[label]) for label, values in call.upstream.items()]
        outputs |= gradients([outputs[label] for label in call.upstream], upstream, leaves)
    return {label: output.detach().cpu() for label, output in outputs.items()}
