"""What can be varied for one kernel: its space's factors, and those that only show once it has run."""

from dataclasses import replace
from typing import Any

from warpcheck.execution.probes.registry import CALL_PROBES
from warpcheck.execution.runner import Runner
from warpcheck.inputs.menu import menu_of
from warpcheck.inputs.reach import gradable
from warpcheck.inputs.weights import WEIGHT_FAMILIES
from warpcheck.model.case import Case, Factor
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.outputs import is_gradient


def full_menu(runner: Runner, baseline: Case, excused: dict[str, str]) -> dict[Factor, list[Any]]:
    """Adds to `excused` the probes that this reference rules out."""
    rules, menu = runner.rules, menu_of(runner.rules)
    if "other-dtypes" in excused and Factor("dtype") in menu:
        menu[Factor("dtype")] = list(rules.dtypes[1:])
    has_weights = bool(runner.varied_weights(baseline, runner.ordinary))
    has = {
        "weights": has_weights,
        "gradients": bool(gradable(rules)),
        "sizes": bool(rules.dims),
    }
    # A huge baseline never exists in one piece outside the device.
    is_huge = runner.elements(baseline) > runner.large.inputs
    replicated = runner.replicator.plan(baseline, runner.large) if is_huge else None
    if runner.expectations.keeps_state(replicated[0] if replicated else baseline, runner.ordinary):
        stateful = (name for name, probe in CALL_PROBES.items() if probe.trigger is Trigger.STATE)
        excused |= dict.fromkeys([*stateful, "cuda-graph"], "the reference keeps state between calls")
    if runner.expectations.draws_random_numbers:
        excused["cuda-graph"] = "the reference draws random numbers"
    menu[Factor("probe")] = [
        name
        for name, probe in CALL_PROBES.items()
        if name not in excused and probe.worker != "sanitizer" and has.get(probe.needs or "", True)
    ]
    menu[Factor("weights")] = list(WEIGHT_FAMILIES) * has_weights
    if has["gradients"]:
        # The backward pass may have autotuned kernels of its own.
        shapes = runner.run(replace(baseline, grads=gradable(rules))).shapes
        outputs = sum(not is_gradient(label) for label in shapes)
        menu[Factor("loss")] = list(range(outputs)) * (outputs > 1)
    menu[Factor("config")] = list(range(1, runner.configurations)) * ("autotune" not in excused)
    return {factor: values for factor, values in menu.items() if values}
