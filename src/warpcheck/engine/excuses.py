"""The probes that cannot or must not run, each with its reason."""

from warpcheck.execution.devices.sanitizer import find_sanitizer
from warpcheck.execution.executor import Executor
from warpcheck.model.case import Case
from warpcheck.model.probes.registry import CALL_PROBES
from warpcheck.model.settings import Settings
from warpcheck.model.target import Target
from warpcheck.model.vocabulary import Trigger
from warpcheck.oracle.exhaustion import is_out_of_memory

_SEE_MEMORY = ("race", "guard-before", "sanitizer")


def excused_probes(target: Target, settings: Settings) -> dict[str, str]:
    elsewhere = {"cuda": "it needs a GPU", "emulator": "it needs the emulator"}
    excused = {
        name: elsewhere[probe.only_on]
        for name, probe in CALL_PROBES.items()
        if probe.only_on is not None and probe.only_on != settings.device
    }
    if settings.device == "cuda" and find_sanitizer() is None:
        excused["sanitizer"] = "compute-sanitizer is not installed"
    if not target.has_reference:
        # The others find their faults by values. These see them in memory, or in how calls relate.
        blind = (
            n
            for n, probe in CALL_PROBES.items()
            if probe.trigger is not Trigger.PROPERTY and n not in _SEE_MEMORY
        )
        excused |= dict.fromkeys([*blind, "large"], "there is no reference")
    excused |= dict.fromkeys(settings.skip_probes, "it was skipped on request")
    return excused | {name: f"waived: {reason}" for name, reason in target.waive.items()}


def excused_by_reference(executor: Executor, baseline: Case) -> dict[str, str]:
    if executor.expectations.draws_random_numbers:
        return {"cuda-graph": "the reference draws random numbers"}
    try:
        if not executor.reference_keeps_state(baseline):
            return {}
        reason = "the reference keeps state between calls"
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        reason = "memory ran out before it was known whether the reference keeps state"
    stateful = [name for name, probe in CALL_PROBES.items() if probe.trigger is Trigger.STATE]
    return dict.fromkeys([*stateful, "cuda-graph"], reason)
